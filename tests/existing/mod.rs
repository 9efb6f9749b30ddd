//! A database that other programs have made and go on writing.

mod declared;
mod mapped;
mod served;
mod unusual;

fn is_postgres() -> bool {
    std::env::var("ONEFOLD_TEST_DATABASE_URL").is_ok_and(|url| !url.is_empty())
}

fn schema() -> &'static str {
    if is_postgres() { include_str!("postgres.sql") } else { include_str!("sqlite.sql") }
}

/// Runs SQL as another program would.
async fn outside(url: &str, sql: &str) {
    use onefold::sea_orm::ConnectionTrait;

    let db = crate::support::connect(if is_postgres() { url.into() } else { format!("{url}?mode=rwc") }).await;
    db.execute_unprepared(sql).await.unwrap();
    db.close().await.unwrap();
}
