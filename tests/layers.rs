//! The runtime's layers import in one direction, and its modules and surfaces in no circle.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::Path,
};

use proc_macro2::{Delimiter, TokenStream, TokenTree};

/// From the bottom up.
const LAYERS: [&str; 7] = ["schema", "sql", "store", "engine", "modules", "surfaces", "app"];

/// Each file's path below `server/src`, with its text.
fn sources(folder: &Path, prefix: &str, found: &mut Vec<(String, String)>) {
    for entry in fs::read_dir(folder).unwrap().map(Result::unwrap) {
        let name = format!("{prefix}{}", entry.file_name().display());
        if entry.path().is_dir() {
            sources(&entry.path(), &format!("{name}/"), found);
        } else if name != "lib.rs" && name.ends_with(".rs") {
            found.push((name, fs::read_to_string(entry.path()).unwrap()));
        }
    }
}

/// Every path in the tokens, with the braces of `use` multiplied out. One after `$` is for an application's code.
fn paths(tokens: TokenStream, prefix: &[String], found: &mut Vec<Vec<String>>) {
    let (mut path, mut goes_on) = (prefix.to_vec(), true);
    for token in tokens {
        match token {
            TokenTree::Punct(mark) if mark.as_char() == ':' => goes_on = true,
            TokenTree::Punct(mark) if mark.as_char() == '$' => (path, goes_on) = (vec!["$".into()], true),
            TokenTree::Group(group) if goes_on && group.delimiter() == Delimiter::Brace => {
                paths(group.stream(), &std::mem::replace(&mut path, prefix.to_vec()), found);
            }
            TokenTree::Ident(name) if goes_on && (name != "crate" || path == ["$"]) => {
                path.push(name.to_string());
                goes_on = false;
            }
            token => {
                found.push(std::mem::replace(&mut path, prefix.to_vec()));
                goes_on = !matches!(token, TokenTree::Ident(_));
                match token {
                    TokenTree::Ident(name) => path.push(name.to_string()),
                    TokenTree::Group(group) => paths(group.stream(), &[], found),
                    _ => {}
                }
            }
        }
    }
    found.push(path);
}

/// A layer, or one module or surface.
fn part(path: &[String]) -> String {
    path[..path.len().min(if ["modules", "surfaces"].contains(&path[0].as_str()) { 2 } else { 1 })].join("::")
}

fn faults(files: &[(String, String)]) -> Vec<String> {
    let (mut faults, mut uses) = (Vec::new(), BTreeMap::<_, BTreeSet<_>>::new());
    let level = |path: &[String]| LAYERS.iter().position(|layer| *layer == path[0]);
    for (file, text) in files {
        let module: Vec<_> = file.trim_end_matches(".rs").trim_end_matches("/mod").split('/').map(Into::into).collect();
        let mut named = Vec::new();
        paths(text.parse().unwrap(), &[], &mut named);
        for path in named {
            let ups = path.iter().take_while(|name| *name == "super").count();
            let target = match path.as_slice() {
                // `app!` names the roles of the crate that calls it.
                [first, second, ..] if first == "crate" && second == "roles" => continue,
                [first, rest @ ..] if first == "crate" && !rest.is_empty() => rest.to_vec(),
                _ if ups > 0 && ups < path.len() => {
                    [&module[..module.len().saturating_sub(ups)], &path[ups..]].concat()
                }
                _ => continue,
            };
            if level(&target).is_none_or(|level_used| Some(level_used) > level(&module)) {
                faults.push(format!("{file} uses {}", target.join("::")));
            } else if part(&module) != part(&target) {
                uses.entry(part(&module)).or_default().insert(part(&target));
            }
        }
    }
    // What is left, once all that uses nothing else is taken away, holds a circle.
    while let Some(leaf) = uses.iter().find(|(_, used)| !used.iter().any(|part| uses.contains_key(part))) {
        uses.remove(&leaf.0.clone());
    }
    faults.extend((!uses.is_empty()).then(|| format!("a circle among {:?}", uses.keys())));
    faults
}

#[test]
fn each_layer_uses_only_those_below_it() {
    let mut files = Vec::new();
    sources(&Path::new(env!("CARGO_MANIFEST_DIR")).join("server/src"), "", &mut files);
    assert!(files.len() > 100);
    assert_eq!(faults(&files), [""; 0]);
}

#[test]
fn the_check_finds_each_way_to_break_them() {
    let check = |files: &[(&str, &str)]| {
        faults(&files.iter().map(|(name, text)| (name.to_string(), text.to_string())).collect::<Vec<_>>())
    };
    for (code, used) in [
        ("use crate::{schema::Error, modules::{runs::Run}};", "modules::runs::Run"),
        ("fn call(work: crate::app::App) {}", "app::App"),
        ("fn call() { run(crate::surfaces::mcp::router()) }", "surfaces::mcp::router"),
        ("use super::super::app::App;", "app::App"),
        ("use crate::App;", "App"),
    ] {
        assert_eq!(check(&[("engine/call.rs", code)]), [format!("engine/call.rs uses {used}")]);
    }
    let circle = [
        ("modules/files/mod.rs", "use crate::modules::runs::Run;"),
        ("modules/runs/run.rs", "use crate::modules::files::File;"),
    ];
    assert_eq!(check(&circle), [r#"a circle among ["modules::files", "modules::runs"]"#]);
    assert_eq!(check(&circle[..1]), [""; 0]);
}
