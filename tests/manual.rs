//! The calls that the manual shows work as shown. Its Rust examples are doctests of the application's crate.

use std::{fs, path::Path};

use onefold::serde_json::{self, Value as Json};

use crate::support::*;

#[tokio::test]
async fn the_calls_in_the_manual_give_the_results_shown() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let pages =
        fs::read_dir(root.join("docs")).unwrap().map(|entry| entry.unwrap().path()).chain([root.join("README.md")]);
    let mut calls = 0;
    for page in pages.filter(|page| page.extension().is_some_and(|ending| ending == "md")) {
        let text = fs::read_to_string(&page).unwrap();
        let blocks: Vec<_> = text.split("```").skip(1).step_by(2).filter_map(|block| block.split_once('\n')).collect();
        if blocks.iter().any(|(language, _)| language.starts_with("rust")) {
            let name = page.file_name().unwrap().to_str().unwrap();
            assert!(
                include_str!("../spec/manual.rs").contains(name),
                "add {name} to spec/manual.rs, so that its examples compile"
            );
        }
        let world = World::of(onefold_app::app()).await;
        onefold_app::store::demo(world.app.clone()).await.unwrap();
        onefold_app::helpdesk::demo(world.app.clone()).await.unwrap();
        let mut last = Json::Null;
        for (language, code) in blocks {
            let answers = match language.trim() {
                "json call" => {
                    vec![world.admin.rest("POST system/mcp/call", serde_json::from_str(code).unwrap()).await]
                }
                "http" => {
                    futures_util::future::join_all(code.lines().map(|line| world.admin.rest(line, Json::Null))).await
                }
                "json result" => {
                    assert_has(&last, serde_json::from_str(code).unwrap());
                    continue;
                }
                _ => continue,
            };
            for answer in answers {
                assert_eq!(answer.status, 200, "{}: {code}{}", page.display(), answer.body);
                (last, calls) = (answer.body, calls + 1);
            }
        }
    }
    assert!(calls > 5, "the manual's calls were not found");
}
