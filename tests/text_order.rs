//! Text has the order of a dictionary, wherever it is compared.

use onefold::{prelude::*, serde_json::Value as Json};

use crate::support::*;

/// Holds words.
#[entity]
#[access(read = signed_in)]
pub struct Drawer {
    #[field(key)]
    pub name: String,
}

/// One word, twice.
#[entity]
#[access(read = signed_in, create = plain < "m")]
pub struct Card {
    #[field(key)]
    pub id: i64,
    #[field(index)]
    pub indexed: String,
    pub plain: String,
    #[field(references = Drawer, inverse = cards)]
    pub drawer_id: String,
}

const IN_ORDER: [&str; 18] = [
    "",
    " x",
    "_x",
    "10",
    "9",
    "abba",
    "ABBA",
    "alpha",
    "Álvaro",
    "Beta",
    "Émile",
    "Zappa",
    "Zed",
    "Ωμέγα",
    "ёлка",
    "Жук",
    "あい",
    "東京",
];

#[tokio::test]
async fn sorts_cursors_groups_filters_and_rules_agree() {
    let world = World::of(App::new("cards", "1.0.0").modules_in(module_path!())).await;
    let admin = &world.admin;
    admin.fill("drawer", ["Zed", "abba", "Émile"].map(|name| json!({"name": name}))).await;
    let card = |word| json!({"indexed": word, "plain": word, "drawer_id": "Zed"});
    admin.fill("card", (0..36).map(|at| card(IN_ORDER[at * 7 % 18]))).await;
    let twice: Vec<_> = IN_ORDER.iter().flat_map(|word| [*word; 2]).collect();
    for key in ["indexed", "plain", "plain + ''"] {
        for (sign, expected) in [("", json!(twice)), ("-", twice.iter().rev().copied().collect::<Json>())] {
            let sorted = admin
                .pages("list_records", json!({"entity": "card", "sort": [format!("{sign}{key}")], "limit": 5}))
                .await;
            assert_eq!(pluck(&sorted, "plain"), expected, "{sign}{key}");
        }
        let groups = admin
            .pages(
                "aggregate_records",
                json!({"entity": "card", "group_by": [key], "filter": {key: {"gte": "ABBA", "lt": "emma"}}}),
            )
            .await;
        assert_eq!(pluck(&groups, key), json!(IN_ORDER[6..11]), "{key}");
    }
    let drawers = admin.pages("list_records", json!({"entity": "drawer", "sort": ["name"], "limit": 1})).await;
    assert_eq!(pluck(&drawers, "name"), json!(["abba", "Émile", "Zed"]));
    let (latin, last) = (
        "cards.max(plain where plain < 'zz')",
        json!({"sort": ["-plain"], "filter": {"plain": {"lt": "f"}}, "limit": 1}),
    );
    let found = admin
        .ok(
            "list_records",
            json!({"entity": "drawer", "filter": {"name": {"field": latin}}, "related": {"cards": last}}),
        )
        .await;
    assert_has(&found, json!({"records": [{"name": "Zed", "cards": [{"plain": "Émile"}]}]}));
    let user = world.user("user", &[]).await;
    user.create("card", card("Émile")).await;
    user.refused("create_record", json!({"entity": "card", "data": card("Zed")})).await.is(403, "");
}
