//! `approval(…)` on an entity, a field, a transition or an operation.

use proc_macro2::TokenStream;
use quote::quote;

use crate::{
    mistakes::Mistakes,
    options::{Examples, Options},
    rule::{self, Subject},
    syntax::optional,
};

pub const OPTION: &str = "approval(when = rule, by = rule)";
const TERMS: Examples = &["when = rule", "by = rule", "everyone", "not_proposer"];
const ACTIONS_AND_TERMS: Examples =
    &["create", "update", "delete", "restore", "when = rule", "by = rule", "everyone", "not_proposer"];

/// What the option stands on, with the entity's fields.
#[derive(Clone, Copy)]
pub enum Place<'a> {
    Entity(&'a [&'a str]),
    Field(&'a [&'a str], usize),
    Transition(&'a [&'a str], &'a str),
    Operation,
}

/// An expression for each `ApprovalRule` among the options.
pub fn expand(options: &Options, place: Place<'_>, mistakes: &mut Mistakes) -> Vec<TokenStream> {
    let examples = if matches!(place, Place::Entity(_)) { ACTIONS_AND_TERMS } else { TERMS };
    let declared = options.nested("approval", examples, mistakes);
    declared.iter().map(|terms| one(terms, place, mistakes)).collect()
}

fn one(terms: &Options, place: Place<'_>, mistakes: &mut Mistakes) -> TokenStream {
    let on = match place {
        Place::Entity(_) => {
            let all = [
                ("create", quote!(Create)),
                ("update", quote!(Update)),
                ("delete", quote!(Delete)),
                ("restore", quote!(Restore)),
            ];
            let names_none = all.iter().all(|(name, _)| !terms.has(name));
            let actions = all.iter().filter(|(name, _)| names_none || terms.has(name)).map(|(_, action)| action);
            quote!(Actions(&[#(rt::Action::#actions),*]))
        }
        Place::Field(_, at) => quote!(Field(#at)),
        Place::Transition(_, name) => quote!(Transition(#name)),
        Place::Operation => quote!(Call),
    };
    let (condition, approvers) = match place {
        Place::Entity(fields) | Place::Field(fields, _) | Place::Transition(fields, _) => {
            (Subject::Change(fields), Subject::Change(fields))
        }
        Place::Operation => (Subject::Arguments, Subject::Caller),
    };
    let (everyone, not_proposer) = (terms.has("everyone"), terms.has("not_proposer"));
    let when = optional(terms.value("when").map(|rule| rule::expand(Some(rule), condition, mistakes)));
    let by = optional((terms.has("by") || not_proposer).then(|| rule::expand(terms.value("by"), approvers, mistakes)));
    quote!(rt::ApprovalRule { on: rt::Trigger::#on, when: #when, by: #by, everyone: #everyone, not_proposer: #not_proposer })
}
