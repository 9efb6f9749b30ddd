//! What a search takes for the words of a text. Records and searches are read alike, and alike for both databases.

use icu_normalizer::{ComposingNormalizerBorrowed, DecomposingNormalizerBorrowed};
use icu_properties::{
    CodePointMapData,
    props::{GeneralCategory, GeneralCategoryGroup, LineBreak},
};
pub use rust_stemmers::Algorithm as Language;
use rust_stemmers::Stemmer;

/// Raise it with any change to what is stored, and each index is built anew.
pub const VERSION: u32 = 1;
/// Only so much of a word counts. PostgreSQL takes 2,000 bytes.
const WORD_CHARS: usize = 100;

#[derive(Clone, Debug, PartialEq)]
pub struct Word {
    /// Without case and accents. It has no ASCII but letters and digits.
    pub plain: String,
    /// In lower case, with the accents that a stemmer goes by.
    lower: String,
    /// Whether it is one character of a script that has no spaces between its words, or a symbol.
    pub is_character: bool,
}

enum Class {
    Letter,
    Character,
    /// A soft hyphen or a joiner, which does not end a word.
    Invisible,
    Separator,
}

fn class(character: char) -> Class {
    if character.is_ascii() {
        return if character.is_ascii_alphanumeric() { Class::Letter } else { Class::Separator };
    }
    let category = CodePointMapData::<GeneralCategory>::new().get(character);
    let in_words = GeneralCategoryGroup::Letter.union(GeneralCategoryGroup::Mark).union(GeneralCategoryGroup::Number);
    match (category, CodePointMapData::<LineBreak>::new().get(character)) {
        (_, LineBreak::ZWSpace) => Class::Separator,
        (GeneralCategory::Format, _) => Class::Invisible,
        (GeneralCategory::OtherSymbol, _) => Class::Character,
        _ if !in_words.contains(category) => Class::Separator,
        (
            _,
            LineBreak::Ideographic
            | LineBreak::ConditionalJapaneseStarter
            | LineBreak::Nonstarter
            | LineBreak::ComplexContext
            | LineBreak::H2
            | LineBreak::H3,
        ) => Class::Character,
        _ => Class::Letter,
    }
}

/// The marks that people leave out when they type. Those of Indic scripts and of kana make other letters, and stay.
fn is_accent(mark: char) -> bool {
    matches!(mark, 'ʻ' | 'ʼ' | '\u{300}'..='\u{36F}' | '\u{591}'..='\u{5C7}' | '\u{640}' | '\u{64B}'..='\u{65F}' | '\u{670}' | '\u{FE00}'..='\u{FE0F}')
}

fn plain(lower: &str) -> String {
    if lower.is_ascii() {
        return lower.to_owned();
    }
    let mut plain = String::new();
    // The way through upper case joins `ß` with `ss`, `ς` with `σ`, and `ı` with `i`.
    let folded = lower.chars().flat_map(char::to_uppercase).flat_map(char::to_lowercase);
    for letter in DecomposingNormalizerBorrowed::new_nfd().normalize_iter(folded).filter(|mark| !is_accent(*mark)) {
        match letter {
            'æ' => plain += "ae",
            'œ' => plain += "oe",
            'þ' => plain += "th",
            'ø' => plain += "o",
            'ł' => plain += "l",
            'đ' | 'ð' => plain += "d",
            'ħ' => plain += "h",
            _ => plain.push(letter),
        }
    }
    ComposingNormalizerBorrowed::new_nfc().normalize(&plain).into_owned()
}

impl Word {
    fn new(spelling: &str, is_character: bool) -> Option<Self> {
        let lower = spelling.to_lowercase();
        Some(Self { plain: plain(&lower), lower, is_character }).filter(|word| !word.plain.is_empty())
    }

    /// Its stem as it is spelled, and as it would be without its accents.
    pub fn stems(&self, language: Option<Language>) -> Vec<String> {
        let Some(stemmer) = language.filter(|_| !self.is_character).map(Stemmer::create) else { return Vec::new() };
        let spellings = [&self.plain].into_iter().chain(Some(&self.lower).filter(|lower| **lower != self.plain));
        let mut stems: Vec<_> = spellings.map(|spelling| plain(&stemmer.stem(spelling))).collect();
        stems.dedup();
        stems.retain(|stem| !stem.is_empty());
        stems
    }
}

/// `™` would turn into letters of the word before it.
fn normalized(text: &str) -> String {
    ComposingNormalizerBorrowed::new_nfkc().normalize(&text.replace('™', " ")).into_owned()
}

pub fn each_word(text: &str, mut each: impl FnMut(Word)) {
    let (mut spelling, mut length) = (String::new(), 0);
    for character in normalized(text).chars().chain([' ']) {
        match class(character) {
            Class::Letter => {
                length += 1;
                spelling.extend((length <= WORD_CHARS).then_some(character));
            }
            Class::Invisible => {}
            end => {
                let alone = matches!(end, Class::Character).then(|| Word::new(&character.to_string(), true));
                Word::new(&spelling, false).into_iter().chain(alone.flatten()).for_each(&mut each);
                spelling.clear();
                length = 0;
            }
        }
    }
}

/// A text as it is stored for searches: ` running. dogs.`, and then in a language ` #run. #dog.`. With a mark at each end
/// of a word, any match is a plain search for a substring.
///
/// Words such as `don't` and `AC/DC` come once more without their signs. A second space keeps that out of any phrase.
pub fn stored(text: &str, language: Option<Language>) -> String {
    const JOINING: [char; 5] = ['\'', '’', '.', '/', '-'];
    let (mut words, mut others) = (String::new(), String::new());
    each_word(text, |word| {
        words.extend([" ", &word.plain, "."]);
        word.stems(language).iter().for_each(|stem| others.extend([" #", stem, "."]));
    });
    let text = normalized(text);
    let runs = text.split(|c| matches!(class(c), Class::Separator | Class::Character) && !JOINING.contains(&c));
    for run in runs.filter(|run| run.trim_matches(JOINING).contains(JOINING)) {
        each_word(&run.replace(JOINING, ""), |word| others.extend(["  ", &word.plain, "."]));
    }
    words + &others
}
