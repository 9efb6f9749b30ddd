//! Each kind of change keeps the data.

use super::*;

#[tokio::test]
async fn renames_keep_the_data_and_the_references_to_it() {
    let email = |name, renamed_from| Field { ignore_case: true, renamed_from, ..optional(name, Kind::Text) };
    let before = [
        Entity { uniques: vec![vec![1]], ..entity("author", [email("mail", None)]) },
        entity("book", [reference("author_id", "author", OnDelete::Restrict)]),
    ];
    let mut project = Project::new(&before).await;
    project.create("author", json!({"mail": "É@example.com"})).await.unwrap();
    project.create("book", json!({"author_id": 1})).await.unwrap();

    // A new field takes over the old name in the same step.
    let writer = Entity {
        renamed_from: Some("author"),
        uniques: vec![vec![1]],
        ..entity("writer", [email("email", Some("mail")), optional("mail", Kind::Bool)])
    };
    let after = [
        writer,
        entity(
            "book",
            [Field { renamed_from: Some("author_id"), ..reference("writer_id", "writer", OnDelete::Restrict) }],
        ),
    ];
    let plan = project.plan(&after);
    assert_eq!(
        plan.steps,
        [
            "rename book.author_id to writer_id",
            "rename author to writer",
            "rename writer.mail to email",
            "add writer.mail"
        ]
    );
    assert!(plan.losses.is_empty());
    project.evolve(&after).await.unwrap();
    assert_eq!(
        [project.column("writer", "email").await, project.column("book", "writer_id").await],
        [json!(["É@example.com"]), json!([1])]
    );
    assert!(
        project.create("writer", json!({"email": "é@example.com"})).await.unwrap_err().detail().contains("same email")
    );
    project.assert_as_if_fresh(&after).await;
}

#[tokio::test]
async fn a_removal_beside_an_addition_is_a_loss_that_suggests_a_rename() {
    let project = Project::new(&[entity("book", [optional("name", Kind::Text)]), entity("shelf", [])]).await;
    let plan = project
        .plan(&[entity("book", [optional("pages", Kind::I32), optional("title", Kind::Text)]), entity("rack", [])]);
    let losses: Vec<_> = plan.losses.iter().map(|loss| format!("{}: {}", loss.name, loss.what)).collect();
    let expected = [
        "book.name: removes the field with its values (if it is now `title`, declare that with `#[field(renamed_from = name)]`)",
        "shelf: removes the entity with all its records (if it is now `rack`, declare that with `#[entity(renamed_from = shelf)]`)",
    ];
    assert_eq!(losses, expected);
}

#[tokio::test]
async fn a_new_required_field_needs_a_default_or_a_backfill() {
    let mut project = Project::new(&[entity("book", [optional("note", Kind::Text)])]).await;
    project.create("book", json!({})).await.unwrap();
    assert!(
        project.plan(&[entity("book", [optional("note", Kind::Text), Field::new("title", Kind::Text)])]).refusals[0]
            .contains("`backfill`")
    );

    let fields = [
        Field { backfill: Some(&|| json!("It's\n-- check: none")), ..Field::new("note", Kind::Text) },
        Field { default: Some(&|| json!("1.50")), ..Field::new("price", Kind::Decimal(2)) },
        Field { default: Some(&|| json!(true)), backfill: Some(&|| json!(false)), ..Field::new("new", Kind::Bool) },
        Field { backfill: Some(&|| json!("2021-01-31T09:30:00Z")), ..Field::new("at", Kind::Timestamp) },
        Field { backfill: Some(&|| json!("0192f0c4-7b1e-7c3a-9d52-3f1f0a2b4c5d")), ..Field::new("batch", Kind::Uuid) },
    ];
    let after = [entity("book", fields)];
    project.evolve(&after).await.unwrap();
    let filter = json!({"note": "It's\n-- check: none", "price": "1.50", "new": false, "at": "2021-01-31T09:30:00Z", "batch": "0192f0c4-7b1e-7c3a-9d52-3f1f0a2b4c5d"});
    assert_eq!(
        project.admin().call("list_records", json!({"entity": "book", "filter": filter, "count": true})).await.unwrap()
            ["total"],
        1
    );
    project.assert_as_if_fresh(&after).await;
}

#[tokio::test]
async fn each_change_of_type_converts_the_values_and_says_whether_it_loses_any() {
    let id = "0192f0c4-7b1e-7c3a-9d52-3f1f0a2b4c5d";
    let cases = [
        (Kind::I32, json!([7, -2147483648_i64]), Kind::I64, json!([7, -2147483648_i64]), false),
        (Kind::I64, json!([7, -2147483648_i64]), Kind::I32, json!([7, -2147483648_i64]), false),
        (Kind::I32, json!([7, -32768]), Kind::I16, json!([7, -32768]), false),
        (Kind::I16, json!([7, -32768]), Kind::Decimal(2), json!(["7.00", "-32768.00"]), false),
        (Kind::I32, json!([2000000000, -3]), Kind::Decimal(2), json!(["2000000000.00", "-3.00"]), false),
        (Kind::Decimal(2), json!(["0.99", "-1.05"]), Kind::Decimal(4), json!(["0.9900", "-1.0500"]), false),
        (Kind::Decimal(2), json!(["0.94", "-1.05"]), Kind::Decimal(1), json!(["0.9", "-1.1"]), true),
        (Kind::Decimal(2), json!(["2.50", "-0.49"]), Kind::I64, json!([3, 0]), true),
        (Kind::Decimal(2), json!(["0.25", "-3.00"]), Kind::F64, json!([0.25, -3.0]), true),
        (Kind::F64, json!([2.5, -0.125]), Kind::Decimal(2), json!(["2.50", "-0.13"]), true),
        (Kind::Decimal(2), json!(["-0.05", "12.30"]), Kind::Text, json!(["-0.05", "12.30"]), false),
        (Kind::Text, json!(["12", "-7"]), Kind::I32, json!([12, -7]), false),
        (Kind::Bool, json!([true, false]), Kind::Text, json!(["true", "false"]), false),
        (Kind::Bool, json!([true, false]), Kind::I32, json!([1, 0]), false),
        (Kind::Uuid, json!([id, id]), Kind::Text, json!([id, id]), false),
        (
            Kind::Date,
            json!(["2021-01-31", "0001-01-01"]),
            Kind::Timestamp,
            json!(["2021-01-31T00:00:00Z", "0001-01-01T00:00:00Z"]),
            false,
        ),
        (
            Kind::Timestamp,
            json!(["2021-01-31T23:30:00-01:00", "2021-01-31T00:00:00Z"]),
            Kind::Date,
            json!(["2021-02-01", "2021-01-31"]),
            true,
        ),
        (Kind::Text, json!(["b", "a"]), Kind::Enum(&["a", "b"]), json!(["b", "a"]), false),
        (Kind::Enum(&["a", "b"]), json!(["b", "a"]), Kind::Enum(&["c", "b", "a"]), json!(["b", "a"]), false),
        (Kind::Enum(&["a", "b"]), json!(["a", "a"]), Kind::Enum(&["a"]), json!(["a", "a"]), true),
    ];
    let name = |at: usize| &*format!("f{at}").leak();
    let spec = |kinds: Vec<Kind>| {
        [Entity {
            indexes: (1..=kinds.len()).map(|at| vec![at]).collect(),
            ..entity("thing", kinds.into_iter().enumerate().map(|(at, kind)| optional(name(at), kind)))
        }]
    };
    let mut project = Project::new(&spec(cases.iter().map(|case| case.0.clone()).collect())).await;
    for row in 0..3 {
        project
            .create(
                "thing",
                Json::Object(
                    cases.iter().enumerate().map(|(at, case)| (name(at).into(), case.1[row].clone())).collect(),
                ),
            )
            .await
            .unwrap();
    }
    let after = spec(cases.iter().map(|case| case.2.clone()).collect());
    let losses = project.plan(&after).losses;
    project.evolve(&after).await.unwrap();
    for (at, (from, _, to, values, loses)) in cases.iter().enumerate() {
        assert_eq!(project.column("thing", name(at)).await, json!([values[0], values[1], null]), "{from:?} to {to:?}");
        assert_eq!(losses.iter().any(|loss| loss.name == format!("thing.f{at}")), *loses, "{from:?} to {to:?}");
    }
    project.assert_as_if_fresh(&after).await;
    assert!(project.plan(&[entity("thing", [optional("f0", Kind::Date)])]).refusals[0].contains("data step"));
}

#[tokio::test]
async fn the_author_says_where_a_removed_enum_values_records_go() {
    let fields = |kind: Kind| [Field::new("state", kind.clone()), Field::new("states", Kind::List(Box::new(kind)))];
    let mut project = Project::new(&[entity("job", fields(Kind::Enum(&["new", "working", "lost"])))]).await;
    for state in ["working", "lost"] {
        project.create("job", json!({"state": state, "states": ["new", "working"]})).await.unwrap();
    }
    let [state, states] = fields(Kind::Enum(&["new", "in_progress"]))
        .map(|field| Field { renamed_values: &[("working", "in_progress")], ..field });
    let new = Field { default: Some(&|| json!("new")), ..state.clone() }.default;
    for state in [Field { default: new, backfill: new, ..state.clone() }, Field { nullable: true, ..state.clone() }] {
        let failure = project.evolve(&[entity("job", [state, states.clone()])]).await.unwrap_err();
        let advice = "still hold `lost`; put `#[value(renamed_from = lost)]` on the variant that takes them: 2.";
        assert!(failure.detail().contains(advice), "{failure}");
    }
    let state = Field { renamed_values: &[("working", "in_progress"), ("lost", "new")], ..state };
    project.evolve(&[entity("job", [state, states])]).await.unwrap();
    assert_eq!(project.column("job", "state").await, json!(["in_progress", "new"]));
    assert_eq!(project.column("job", "states").await[0], json!(["new", "in_progress"]));
}

#[tokio::test]
async fn rebuilding_a_parent_keeps_its_children_and_its_counter() {
    let spec = |kind| {
        [
            entity("parent", [optional("size", kind)]),
            entity("child", [reference("parent_id", "parent", OnDelete::Cascade)]),
        ]
    };
    let mut project = Project::new(&spec(Kind::I32)).await;
    for id in 1..=2 {
        project.create("parent", json!({"size": id})).await.unwrap();
        project.create("child", json!({"parent_id": id})).await.unwrap();
    }
    project.delete("parent", 2).await;
    project.evolve(&spec(Kind::Decimal(1))).await.unwrap();
    assert_eq!(project.column("child", "parent_id").await, json!([1]));
    assert_eq!(project.create("parent", json!({})).await.unwrap()["id"], 3);
    assert_eq!(project.delete("parent", 1).await["deleted"], 2);
}

#[tokio::test]
async fn soft_delete_is_turned_on_freely_and_off_at_a_loss() {
    let spec = |soft_delete| {
        [Entity { soft_delete, uniques: vec![vec![1]], ..entity("book", [optional("isbn", Kind::Text)]) }]
    };
    let mut project = Project::new(&spec(false)).await;
    project.create("book", json!({"isbn": "1"})).await.unwrap();
    assert!(project.plan(&spec(true)).losses.is_empty());
    project.evolve(&spec(true)).await.unwrap();
    project.delete("book", 1).await;
    project.create("book", json!({"isbn": "1"})).await.unwrap();
    project.assert_as_if_fresh(&spec(true)).await;

    assert_eq!(project.plan(&spec(false)).losses[0].name, "book.deleted_at");
    project.evolve(&spec(false)).await.unwrap();
    assert_eq!(project.column("book", "id").await, json!([2]));
}

#[tokio::test]
async fn an_author_can_move_data_in_a_step_of_their_own() {
    let mut project = Project::new(&[entity("book", [optional("title", Kind::Text)])]).await;
    project.create("book", json!({"title": "Emma"})).await.unwrap();
    let after = [entity("volume", [optional("name", Kind::Text)])];
    let mut migration = project.plan(&after).migration(Some("Move books!"));
    assert_eq!(migration.name, "0002_move_books");
    let step = "INSERT INTO volume (name, version, created_at, updated_at) SELECT upper(title), 1, created_at, updated_at FROM book;\n-- Your own";
    (migration.sqlite, migration.postgres) =
        (migration.sqlite.replace("-- Your own", step), migration.postgres.replace("-- Your own", step));
    project.start(&after, migration).await.unwrap();
    assert_eq!(project.column("volume", "name").await, json!(["EMMA"]));
}

#[tokio::test]
async fn a_backfill_cannot_break_a_key_that_ignores_case() {
    let spec = |field| [Entity { uniques: vec![vec![1]], ..entity("tag", [Field { ignore_case: true, ..field }]) }];
    let filled = |backfill| spec(Field { backfill: Some(backfill), ..Field::new("name", Kind::Text) });
    let mut project = Project::new(&spec(optional("name", Kind::Text))).await;
    for name in [json!("élan"), Json::Null] {
        project.create("tag", json!({"name": name})).await.unwrap();
    }
    let failure = project.evolve(&filled(&|| json!("ÉLAN"))).await.unwrap_err();
    assert!(failure.detail().contains("name"), "{failure}");
    project.evolve(&filled(&|| json!("Other"))).await.unwrap();
    assert!(project.create("tag", json!({"name": "OTHER"})).await.unwrap_err().detail().contains("same name"));
}

#[tokio::test]
async fn a_changed_struct_makes_the_stored_json_fit_or_names_the_records() {
    fn object(required: &[&str], properties: Json) -> Json {
        json!({"type": "object", "properties": properties, "required": required, "additionalProperties": false})
    }
    let spec = |schema| [entity("shop", [optional("address", Kind::Json(Some(schema)))])];
    let mut project =
        Project::new(&spec(|| object(&[], json!({"city": {"type": "string"}, "fax": {"type": "string"}})))).await;
    for address in [json!({"city": "Oslo", "fax": "1"}), json!({"fax": "2"}), Json::Null] {
        project.create("shop", json!({"address": address})).await.unwrap();
    }
    let described =
        spec(|| object(&[], json!({"city": {"type": "string", "description": "A"}, "fax": {"type": "string"}})));
    assert!(project.plan(&described).is_empty());

    let failure = project.evolve(&spec(|| object(&["city"], json!({"city": {"type": "string"}})))).await.unwrap_err();
    assert!(failure.detail().contains("do not fit the struct of shop.address: 2 (city"), "{failure}");
    let without_fax = spec(|| object(&[], json!({"city": {"type": "string"}})));
    let plan = project.plan(&without_fax);
    assert_eq!((&*plan.steps[0], &*plan.losses[0].name), ("change the struct of shop.address", "shop.address"));
    project.evolve(&without_fax).await.unwrap();
    assert_eq!(project.column("shop", "address").await, json!([{"city": "Oslo"}, {}, null]));
}

#[tokio::test]
async fn a_data_step_can_mend_whatever_stands_in_the_way() {
    let state = |values| Field::new("state", Kind::Enum(values));
    let mut project = Project::new(&[entity(
        "job",
        [optional("code", Kind::Text), optional("size", Kind::Text), state(&["new", "held"])],
    )])
    .await;
    project.create("job", json!({"size": "many", "state": "held"})).await.unwrap();
    let after = [entity(
        "job",
        [
            Field::new("code", Kind::Text),
            optional("size", Kind::I16),
            state(&["new", "void"]),
            optional("added", Kind::Text),
        ],
    )];
    let mut next = project.plan(&after).migration(None);
    for sql in [&mut next.sqlite, &mut next.postgres] {
        let step = "UPDATE job SET code = 'A', added = size, size = '7', state = 'void';";
        *sql = sql.replace(crate::sql::DATA_STEPS, &format!("{}\n{step}", crate::sql::DATA_STEPS));
    }
    project.start(&after, next).await.unwrap();
    let job = &project.records("job").await[0];
    assert_eq!(json!([job["code"], job["size"], job["state"], job["added"]]), json!(["A", 7, "void", "many"]));
    project.assert_as_if_fresh(&after).await;
}

#[tokio::test]
async fn a_new_number_counts_the_records_that_there_are() {
    let year = Field::new("year", Kind::I16);
    let mut project = Project::new(&[entity("bill", [year.clone()])]).await;
    for year in [2026, 2027, 2026] {
        project.create("bill", json!({"year": year})).await.unwrap();
    }
    let number = Field { source: crate::schema::Source::Series, series: &[1], ..Field::new("number", Kind::I64) };
    project.evolve(&[Entity { uniques: vec![vec![1, 2]], ..entity("bill", [year, number]) }]).await.unwrap();
    project.create("bill", json!({"year": 2026})).await.unwrap();
    assert_eq!(project.column("bill", "number").await, json!([1, 1, 2, 3]));
}
