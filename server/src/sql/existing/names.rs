//! Names for callers and for Rust, from names as a database has them.

use std::collections::HashSet;

use heck::ToSnakeCase;

/// As the macros allow.
const LONGEST: usize = 40;

pub const KEYWORDS: &str = "abstract as async await become box break const continue crate do dyn else enum extern false final \
    fn for gen if impl in let loop macro match mod move mut override priv pub ref return self static struct super trait true \
    try type typeof unsafe unsized use virtual where while yield";

pub fn is_among(words: &str, word: &str) -> bool {
    words.split(' ').any(|known| known == word)
}

/// `noun` goes before a name that does not begin with a letter.
pub fn snake(name: &str, noun: &str) -> String {
    // Otherwise `UserIDs` would be `user_i_ds`.
    let name = deunicode::deunicode(name).replace("IDs", "Ids").to_snake_case();
    if name.starts_with(|c: char| c.is_ascii_lowercase()) {
        name
    } else {
        format!("{noun}_{name}").trim_end_matches('_').into()
    }
}

pub fn plural(name: &str) -> String {
    match name.as_bytes() {
        [.., b's', b's'] | [.., b'u', b's'] | [.., b'x'] | [.., b'c' | b's', b'h'] => format!("{name}es"),
        [.., b's'] => name.into(),
        [.., before, b'y'] if !b"aeiou".contains(before) => format!("{}ies", &name[..name.len() - 1]),
        _ => format!("{name}s"),
    }
}

pub fn singular(name: &str) -> String {
    let stems = [
        name.strip_suffix("ies").map(|stem| format!("{stem}y")),
        name.strip_suffix("sses").map(|stem| format!("{stem}ss")),
    ];
    let plain = name.strip_suffix('s').filter(|stem| !stem.is_empty() && !stem.ends_with(['s', 'u', 'i', '_']));
    stems.into_iter().flatten().next().unwrap_or_else(|| plain.unwrap_or(name).into())
}

/// The names that are taken in one place.
#[derive(Default)]
pub struct Taken(HashSet<String>);

impl Taken {
    pub fn of<'a>(names: impl IntoIterator<Item = &'a str>) -> Self {
        Self(names.into_iter().map(Into::into).collect())
    }

    /// The first of these that is free, or else the last with a number.
    pub fn take(&mut self, choices: &[String]) -> &'static str {
        let cut = |name: &str, room: usize| match name.get(..=room) {
            Some(start) => {
                start[..start.rfind('_').filter(|at| *at > room / 2).unwrap_or(room)].trim_end_matches('_').to_owned()
            }
            None => name.to_owned(),
        };
        let last = choices.last().map_or("", String::as_str);
        let numbered = (2..).map(|number: u32| format!("{}_{number}", cut(last, LONGEST - 5)));
        let mut all = choices.iter().map(|name| cut(name, LONGEST)).chain(numbered);
        all.find(|name| self.0.insert(name.clone())).unwrap_or_default().leak()
    }
}

/// Whether a column is likely to hold a credential, by its own name or by its table's.
pub fn is_credential(table: &str, column: &str) -> bool {
    names_credential(column) || (is_among("key value hash digest code", column) && names_credential(table))
}

fn names_credential(name: &str) -> bool {
    const ALONE: &str = "pw pwd pass salt otp totp jwt pin cvv cvc credential credentials apikey";
    const WITHIN: [&str; 5] = ["password", "passwd", "passphrase", "passcode", "passhash"];
    const KEYS: &str = "api access private secret signing encryption session auth license licence activation reset hmac hashed master app";
    const CODES: &str = "remember recovery backup reset verification confirmation auth authorization activation";
    const ABOUT: &str = "id type kind name url uri endpoint at count policy status symbol usage rate by";
    let words: Vec<_> = name.split('_').collect();
    let is_secret = |word: &&str| {
        let word = word.trim_end_matches(|c: char| c.is_ascii_digit());
        let singular = word.strip_suffix('s').unwrap_or(word);
        is_among(ALONE, word)
            || WITHIN.iter().any(|part| word.contains(part))
            || singular.ends_with("token")
            || singular.ends_with("secret")
    };
    let is_pair = |pair: &[&str]| match pair[1].trim_end_matches('s') {
        "key" => is_among(KEYS, pair[0]),
        "code" | "digest" => is_among(CODES, pair[0]),
        _ => pair == ["security", "stamp"] || pair == ["security", "answer"] || pair == ["connection", "string"],
    };
    (words.iter().any(is_secret) || words.windows(2).any(is_pair))
        && words.last().is_some_and(|last| !is_among(ABOUT, last))
}
