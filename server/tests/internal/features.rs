//! The smallest build serves records, and names the feature that it lacks for anything more.

use serde_json::json;

use crate::{
    app::{App, testing::TestApp},
    modules::files::Storage,
    store::Store,
};

#[tokio::test]
async fn what_is_left_out_is_refused_by_name() {
    let app = TestApp::start(App::new("small", "1")).await.unwrap();
    let export = async |format| app.admin().call("export_records", json!({"entity": "user", "format": format})).await;
    let link = export("csv").await.unwrap();
    assert!(reqwest::get(link["url"].as_str().unwrap()).await.unwrap().text().await.unwrap().contains("admin@"));

    let link = export("xlsx").await.unwrap();
    let refusals = [
        ("xlsx", reqwest::get(link["url"].as_str().unwrap()).await.unwrap().text().await.unwrap()),
        (
            "postgres",
            Store::open("postgres://127.0.0.1:1/none", Default::default()).await.err().unwrap().detail().into(),
        ),
        ("s3", Storage::in_bucket(&"s3://bucket".parse().unwrap()).err().unwrap().detail().into()),
    ];
    for (feature, refusal) in refusals {
        assert!(refusal.contains(&format!("built without the feature `{feature}`")), "{refusal}");
    }
}
