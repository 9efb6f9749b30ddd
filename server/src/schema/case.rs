//! The one meaning of "the same but for case": for accounts, invitations, `ignore_case` and rules.
//!
//! Two texts are the same where Unicode's lower case of them is. Case folding, which a search uses, joins more: it
//! makes `ſ` an `s`, and so would make two mailboxes one.

use std::{collections::HashMap, sync::LazyLock};

/// The only letter whose lower case is two characters.
const DOTTED_I: (char, &str) = ('İ', "i\u{307}");

/// For each lower case letter, the others that turn into it. No letter above this range has a case.
static CAPITALS: LazyLock<HashMap<char, String>> = LazyLock::new(|| {
    let mut capitals = HashMap::<_, String>::new();
    for letter in ('A'..'\u{1F000}').filter(|letter| ![DOTTED_I.0, 'Σ'].contains(letter)) {
        for small in letter.to_lowercase().filter(|small| *small != letter) {
            capitals.entry(small).or_default().push(letter);
        }
    }
    capitals
});

pub fn lower(text: &str) -> String {
    text.to_lowercase()
}

/// Whether each letter is the usual spelling of its lower case. The Kelvin sign is not: it only turns into `k`.
pub fn is_usual(text: &str) -> bool {
    text.chars().all(|letter| {
        let small = lower(&letter.to_string());
        small.chars().eq([letter]) || small.to_uppercase().chars().eq([letter])
    })
}

/// A regular expression for just the texts whose lower case is `lowered`, since no database lowers as Unicode does.
pub fn pattern(lowered: &str) -> String {
    let mut pattern = String::from("^");
    let mut letters = lowered.char_indices();
    while let Some((at, letter)) = letters.next() {
        let (before, rest) = lowered.split_at(at);
        if rest.starts_with(DOTTED_I.1) {
            pattern.extend(["(?:[iI]\u{307}|", &DOTTED_I.0.to_string(), ")"]);
            letters.next();
            continue;
        }
        let capitals = match letter {
            // Which of the two a capital sigma becomes depends on its place in the word.
            'σ' | 'ς' if lower(&format!("{before}Σ{}", &rest[letter.len_utf8()..])) == lowered => Some("Σ"),
            _ => CAPITALS.get(&letter).map(String::as_str),
        };
        match capitals {
            Some(capitals) => pattern += &format!("[{letter}{capitals}]"),
            None => regex_syntax::escape_into(&letter.to_string(), &mut pattern),
        }
    }
    pattern + "$"
}

#[test]
fn a_pattern_matches_just_the_texts_with_that_lower_case() {
    let cased = (char::MIN..=char::MAX).filter(|letter| !letter.to_lowercase().eq([*letter]));
    for letter in cased.filter(|letter| ![DOTTED_I.0, 'Σ'].contains(letter)) {
        assert!(pattern(&lower(&letter.to_string())).contains(letter), "{letter}");
    }
    let texts = "sales SALES ſales kate \u{212A}ate ΟΔΟΣ οδος οδοσ ΣΟΣ σος İ i\u{307} I\u{307} i ı I straße STRASSE STRAẞE a.b a+b";
    for email in texts.split(' ').map(lower) {
        let pattern = regex::Regex::new(&pattern(&email)).unwrap();
        for text in texts.split(' ') {
            assert_eq!(pattern.is_match(text), lower(text) == email, "{text} against {email}");
        }
    }
}
