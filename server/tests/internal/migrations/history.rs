//! The audit and undo across migrations.

use super::*;

impl Project {
    async fn update(&self, entity: &str, data: Json) -> Json {
        self.admin().call("update_record", json!({"entity": entity, "id": 1, "data": data})).await.unwrap()
    }

    async fn undo(&self, change: &Json) -> Result<Json> {
        self.admin().call("undo_changes", json!({"change_ids": [change["_change_id"]], "confirm": true})).await
    }

    async fn audited(&self, entity: &str) -> Json {
        let page = self.admin().call("get_audit", json!({"entity": entity})).await.unwrap();
        page["entries"].as_array().unwrap().iter().map(|entry| entry["after"].clone()).collect()
    }
}

#[tokio::test]
async fn history_and_undo_follow_a_rename_and_do_not_pass_to_a_namesake() {
    let mut project = Project::new(&[entity("book", [optional("name", Kind::Text)])]).await;
    project.create("book", json!({"name": "Emma"})).await.unwrap();
    let change = project.update("book", json!({"name": "Persuasion"})).await;
    let fields = [Field { renamed_from: Some("name"), ..optional("title", Kind::Text) }, optional("name", Kind::Text)];
    project
        .evolve(&[Entity { renamed_from: Some("book"), ..entity("volume", fields) }, entity("book", [])])
        .await
        .unwrap();

    assert_eq!(project.audited("volume").await, json!([{"id": 1, "title": "Emma"}, {"title": "Persuasion"}]));
    assert_eq!(project.audited("book").await, json!([]));
    project.undo(&change).await.unwrap();
    assert_eq!(
        [project.column("volume", "title").await, project.column("volume", "name").await],
        [json!(["Emma"]), json!([null])]
    );
}

#[tokio::test]
async fn an_undo_that_a_migration_has_overtaken_is_refused_clearly() {
    let spec = |price, note: &[Field]| {
        entity("book", [optional("price", Kind::Decimal(price))].into_iter().chain(note.to_vec()))
    };
    let mut project = Project::new(&[spec(2, &[optional("note", Kind::Text)]), entity("shelf", [])]).await;
    project.create("book", json!({"price": "0.99", "note": "a"})).await.unwrap();
    let steps = json!([{"action": "create", "entity": "shelf", "data": {}}, {"action": "create", "entity": "book", "data": {}}]);
    let batch = project.admin().call("apply_changes", json!({"steps": steps})).await.unwrap();
    let changes =
        [project.update("book", json!({"note": "b"})).await, project.update("book", json!({"price": "2.00"})).await];
    project.evolve(&[spec(1, &[])]).await.unwrap();

    for (change, why) in
        [(&changes[1], "no longer fit"), (&changes[0], "changed since"), (&batch, "since been removed")]
    {
        let refusal = project.undo(change).await.unwrap_err();
        assert!(refusal.detail().contains(why), "{refusal}");
    }
    assert_eq!(project.column("book", "price").await, json!(["2.0", null]));
}

#[tokio::test]
async fn a_field_that_becomes_a_secret_is_encrypted_and_leaves_the_audit_and_can_become_text_again() {
    let with = |kind, more: &[Field]| [entity("account", [&[optional("pin", kind)], more].concat())];
    let mut project = Project::new(&with(Kind::Text, &[])).await;
    project.create("account", json!({"pin": "4711"})).await.unwrap();
    project.evolve(&with(Kind::Secret, &[])).await.unwrap();
    let stored =
        async |project: &Project, sql| project.store.reader().one::<String>(sql, Vec::new()).await.unwrap().unwrap();
    assert!(stored(&project, "SELECT pin FROM account").await.starts_with("ofs1:"));
    assert_eq!(stored(&project, "SELECT after FROM onefold_audit WHERE entity = 'account'").await, r#"{"id":1}"#);

    // A data step that names it reads its text.
    let hinted = with(Kind::Secret, &[optional("hint", Kind::Text)]);
    let mut next = project.plan(&hinted).migration(None);
    for sql in [&mut next.sqlite, &mut next.postgres] {
        *sql += "UPDATE account SET hint = substr(pin, 1, 2);\n";
    }
    project.start(&hinted, next).await.unwrap();
    assert_eq!(project.column("account", "hint").await, json!(["47"]));
    assert!(stored(&project, "SELECT pin FROM account").await.starts_with("ofs1:"));
    project.evolve(&with(Kind::Text, &[])).await.unwrap();
    assert_eq!(project.column("account", "pin").await, json!(["4711"]));
}
