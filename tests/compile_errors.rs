//! Each mistake in a declaration is a compile error, on the offending token, that says how to mend it.
//!
//! The cases are compiled against the library that this build made. trybuild would build every dependency again.
//! `ONEFOLD_TEST_OVERWRITE=1` writes the expected errors anew.

use std::{
    env, fs,
    path::{Path, PathBuf},
    process::Command,
};

use onefold::serde_json::{self, Value as Json};

use crate::support::items;

fn files(folder: &Path, start: &str, end: &str) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).unwrap().map(Result::unwrap);
    let is_wanted = |name: &str| name.starts_with(start) && name.ends_with(end);
    entries.filter(|entry| entry.file_name().to_str().is_some_and(is_wanted)).map(|entry| entry.path()).collect()
}

/// An error's message, the code that it points at, and its notes, but for the compiler's lists of types.
fn describe(error: &Json) -> String {
    let mut text = format!("error: {}\n", error["message"].as_str().unwrap());
    for span in items(&error["spans"]).iter().filter(|span| span["is_primary"] == true) {
        let line = &span["text"][0];
        let [start, end] = ["highlight_start", "highlight_end"].map(|edge| line[edge].as_u64().unwrap() as usize - 1);
        let code: String = line["text"].as_str().unwrap().chars().take(end).skip(start).collect();
        text += &format!("  at line {}: {code}\n", span["line_start"]);
        text.extend(span["label"].as_str().map(|label| format!("  {label}\n")));
    }
    for note in items(&error["children"]).iter().filter(|note| note["level"] == "note" && note["spans"][0].is_null()) {
        text += &format!("  note: {}\n", note["message"].as_str().unwrap());
    }
    text
}

#[test]
fn each_mistake_has_its_message() {
    let (root, built) = (Path::new(env!("CARGO_MANIFEST_DIR")), env::current_exe().unwrap().with_file_name(""));
    let libraries = files(&built, "libonefold-", ".rlib").into_iter();
    let library = libraries.max_by_key(|path| path.metadata().unwrap().modified().unwrap()).unwrap();
    let (cases, out) = (files(&root.join("tests/mistakes"), "", ".rs"), tempfile::tempdir().unwrap());
    assert!(cases.len() >= 25);
    for case in cases {
        let mut rustc = Command::new(env::var_os("RUSTC").unwrap_or_else(|| "rustc".into()));
        rustc.args(["--edition=2024", "--emit=metadata", "--error-format=json", "--out-dir"]).arg(out.path());
        rustc.arg(format!("--extern=onefold={}", library.display())).arg(format!("-Ldependency={}", built.display()));
        let printed = rustc.arg(&case).output().unwrap().stderr;
        let said = serde_json::Deserializer::from_slice(&printed).into_iter::<Json>().map(Result::unwrap);
        let errors = said.filter(|each| each["level"] == "error" && !each["spans"][0].is_null());
        let (errors, expected) =
            (errors.map(|error| describe(&error)).collect::<String>(), case.with_extension("stderr"));
        assert!(!errors.is_empty(), "{}: {}", case.display(), String::from_utf8_lossy(&printed));
        if env::var_os("ONEFOLD_TEST_OVERWRITE").is_some() {
            fs::write(&expected, &errors).unwrap();
        }
        assert_eq!(errors, fs::read_to_string(expected).unwrap(), "{}", case.display());
    }
}
