//! The indexes for searches and for sorts follow the declarations.

use super::*;
use crate::schema::words::Language;

fn searched(name: &'static str) -> Field {
    Field { search: true, ..optional(name, Kind::Text) }
}

fn notes(fields: impl IntoIterator<Item = Field>) -> [Entity; 1] {
    [Entity { indexes: vec![vec![1]], ..entity("note", fields) }]
}

impl Project {
    async fn finds(&self, search: &str) -> usize {
        let page = self.admin().call("list_records", json!({"entity": "note", "search": search})).await.unwrap();
        page["records"].as_array().unwrap().len()
    }

    async fn derived(&self) -> Vec<String> {
        let names = "SELECT substr(name, 9, 6) FROM onefold_indexes WHERE on_table = 'note' ORDER BY name";
        let rows = self.store.reader().fetch(names, Vec::new()).await.unwrap();
        rows.iter().map(|row| row.try_get_by_index(0).unwrap()).collect()
    }
}

#[tokio::test]
async fn each_start_builds_what_the_declarations_call_for() {
    let mut project = Project::new(&notes([optional("text", Kind::Text)])).await;
    project.create("note", json!({"text": "12"})).await.unwrap();
    project.create("note", json!({"text": "Walking"})).await.unwrap();
    project.evolve(&notes([searched("text")])).await.unwrap();
    assert_eq!([project.finds("walking").await, project.finds("walks").await], [1, 0]);

    let stemmed = Field { language: Some(Language::English), ..searched("text") };
    project.evolve(&notes([stemmed.clone()])).await.unwrap();
    assert_eq!(project.finds("walks").await, 1);
    project.age_indexes().await;
    assert_eq!(project.derived().await, ["search", "sorted"]);

    // SQLite makes the table anew for this, without its triggers.
    let filled = Field { backfill: Some(&|| json!(1)), ..Field::new("count", Kind::I64) };
    let fields = notes([stemmed.clone(), filled.clone()]);
    let mut next = project.plan(&fields).migration(None);
    for sql in [&mut next.sqlite, &mut next.postgres] {
        *sql += "UPDATE note SET text = 'Talking' WHERE id = 2;\n";
    }
    project.start(&fields, next).await.unwrap();
    assert_eq!([project.finds("walks").await, project.finds("talks").await], [0, 1]);

    project.evolve(&notes([Field { renamed_from: Some("text"), ..searched("body") }, filled])).await.unwrap();
    project.create("note", json!({"body": "123", "count": 1})).await.unwrap();
    assert_eq!(project.finds("12").await, 2);

    project.delete("note", 2).await;
    let last = notes([optional("body", Kind::I64)]);
    project.evolve(&last).await.unwrap();
    assert_eq!((project.column("note", "body").await, project.derived().await), (json!([12, 123]), vec![]));
    project.assert_as_if_fresh(&last).await;
}

impl Project {
    /// As when the replicas of earlier builds have long stopped.
    async fn age_indexes(&self) {
        let db = self.store.writer().await.unwrap();
        db.script("UPDATE onefold_indexes SET used_at = '2000-01-01T00:00:00+00:00'").await.unwrap();
        db.commit().await.unwrap();
        self.store.keep_indexes(self.instance.as_ref().unwrap().engine.registry).await.unwrap();
    }
}

#[tokio::test]
async fn what_another_program_writes_is_indexed_by_the_next_upkeep_and_never_found_by_its_old_words() {
    let project = Project::new(&notes([searched("text")])).await;
    for text in ["first", "second"] {
        project.create("note", json!({"text": text})).await.unwrap();
    }
    let db = project.store.writer().await.unwrap();
    db.script("UPDATE note SET text = 'third' WHERE id = 1; UPDATE note SET id = 7 WHERE id = 2").await.unwrap();
    db.commit().await.unwrap();
    assert_eq!(project.finds("first").await, 0);
    project.age_indexes().await;
    assert_eq!([project.finds("first").await, project.finds("second").await, project.finds("third").await], [0, 1, 1]);

    let db = project.store.writer().await.unwrap();
    db.script("UPDATE note SET text = text").await.unwrap();
    db.commit().await.unwrap();
    assert_eq!(project.finds("third").await, 1);
    let (db, registry) = (project.store.writer().await.unwrap(), project.instance.as_ref().unwrap().engine.registry);
    db.script(if db.dialect() == Dialect::Sqlite { "DELETE FROM note" } else { "TRUNCATE note" }).await.unwrap();
    db.commit().await.unwrap();
    project.age_indexes().await;
    let words = format!("SELECT count(*) FROM {}", registry.entity("note").unwrap().words.as_ref().unwrap().table);
    assert_eq!(project.store.reader().one(&words, Vec::new()).await.unwrap(), Some(0_i64));
}
