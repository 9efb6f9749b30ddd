//! Names and descriptions as callers see them.

use heck::ToSnakeCase;
use quote::ToTokens;
use syn::{Attribute, Expr, ExprLit, Ident, Lit, LitStr, Meta, Token, ext::IdentExt, punctuated::Punctuated};

use crate::mistakes::Mistakes;

/// Characters in a description. Some MCP clients cut longer ones.
const DESCRIPTION_CHARS: usize = 420;
/// Characters in a name. PostgreSQL keeps 63 bytes of an identifier, and the runtime adds prefixes.
const NAME_CHARS: usize = 40;

/// Checks that `name` is snake_case and short enough.
pub fn check(at: impl ToTokens, what: &str, name: &str, mistakes: &mut Mistakes) {
    let is_word = |word: &str| !word.is_empty() && word.bytes().all(|b| b.is_ascii_lowercase() || b.is_ascii_digit());
    if !name.starts_with(|c: char| c.is_ascii_lowercase()) || !name.split('_').all(is_word) {
        let mended = name.to_snake_case();
        let mend = match mended == name || mended.is_empty() {
            true => "use only a-z, 0-9 and single underscores, starting with a letter".to_owned(),
            false => format!("write `{mended}`"),
        };
        mistakes.add(at, format!("the {what} name `{name}` is not snake_case; {mend}"));
    } else if name.len() > NAME_CHARS {
        let over = name.len() - NAME_CHARS;
        mistakes.add(
            at,
            format!("the {what} name has {} characters, {over} over the limit of {NAME_CHARS}; shorten it", name.len()),
        );
    }
}

/// The checked name of something that is named as it is in Rust.
pub fn of(ident: &Ident, what: &str, mistakes: &mut Mistakes) -> String {
    let name = ident.unraw().to_string();
    check(ident, what, &name, mistakes);
    name
}

/// Every text that a `#[serde(…)]` gives for `option`, also in the form `option(serialize = "…")`.
pub fn serde_texts(attributes: &[Attribute], option: &str) -> Vec<LitStr> {
    fn nested(meta: &Meta) -> impl Iterator<Item = Meta> + use<> {
        let list =
            meta.require_list().and_then(|list| list.parse_args_with(Punctuated::<Meta, Token![,]>::parse_terminated));
        list.into_iter().flatten()
    }
    let serde = attributes.iter().filter(|attribute| attribute.path().is_ident("serde"));
    let options = serde.flat_map(|attribute| nested(&attribute.meta)).filter(|meta| meta.path().is_ident(option));
    options.flat_map(|meta| nested(&meta).chain([meta])).filter_map(|meta| text_of(&meta).cloned()).collect()
}

/// The checked name on the wire: what `#[serde(rename)]` says, or else `plain`.
pub fn on_wire(attributes: &[Attribute], ident: &Ident, plain: String, what: &str, mistakes: &mut Mistakes) -> String {
    let renames = serde_texts(attributes, "rename");
    renames.iter().for_each(|rename| check(rename, what, &rename.value(), mistakes));
    renames.first().map_or_else(
        || {
            check(ident, what, &plain, mistakes);
            plain
        },
        LitStr::value,
    )
}

/// Reports a `#[serde(rename_all)]` that would take names out of snake_case.
pub fn check_rename_all(attributes: &[Attribute], mistakes: &mut Mistakes) {
    for style in serde_texts(attributes, "rename_all").iter().filter(|style| style.value() != "snake_case") {
        mistakes.add(style, "names on the wire are snake_case; remove this `rename_all`");
    }
}

fn text_of(meta: &Meta) -> Option<&LitStr> {
    match &meta.require_name_value().ok()?.value {
        Expr::Lit(ExprLit { lit: Lit::Str(text), .. }) => Some(text),
        _ => None,
    }
}

/// A doc comment.
#[derive(Default)]
pub struct Docs {
    /// The first paragraph, on one line.
    pub description: String,
    /// The paragraphs after it.
    pub details: String,
}

impl Docs {
    pub fn read(attributes: &[Attribute], mistakes: &mut Mistakes) -> Self {
        let comments: Vec<_> = attributes.iter().filter(|attribute| attribute.path().is_ident("doc")).collect();
        let text: Vec<_> =
            comments.iter().filter_map(|attribute| text_of(&attribute.meta)).map(LitStr::value).collect();
        let text = text.join("\n");
        let mut lines = text.lines().map(str::trim).skip_while(|line| line.is_empty());
        let description = lines.by_ref().take_while(|line| !line.is_empty()).collect::<Vec<_>>().join(" ");
        let length = description.chars().count();
        if let Some(first) = comments.first().filter(|_| length > DESCRIPTION_CHARS) {
            let over = length - DESCRIPTION_CHARS;
            let mend = "shorten it, or move the rest below a blank `///` line";
            let message =
                format!("the description has {length} characters, {over} over the limit of {DESCRIPTION_CHARS}");
            mistakes.add(first, format!("{message}; {mend}"));
        }
        Self { description, details: lines.collect::<Vec<_>>().join("\n").trim().to_owned() }
    }

    /// As [`Docs::read`], for an item that callers cannot use without a description.
    pub fn require(attributes: &[Attribute], ident: &Ident, mistakes: &mut Mistakes) -> Self {
        let docs = Self::read(attributes, mistakes);
        if docs.description.is_empty() {
            mistakes.add(
                ident,
                format!("`{ident}` has no description; add a `///` comment that tells a caller what it is for"),
            );
        }
        docs
    }
}
