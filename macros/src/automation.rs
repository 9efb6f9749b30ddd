//! The options of an operation that the application starts by itself.

use proc_macro2::TokenStream;
use quote::{quote, quote_spanned};
use syn::{Type, spanned::Spanned};

use crate::{
    mistakes::Mistakes,
    options::{Examples, Options},
    rule::{self, Subject},
    syntax::{self, optional},
};

const TRIGGER: Examples = &["create", "update", "delete", "restore", "when = changed(status)"];
const SCHEDULE: Examples = &["cron = \"0 3 * * *\"", "zone = \"Europe/Oslo\""];

/// An expression for the operation's `Automation`, if it has `acts_as`. `input` is the type of its handler's input.
pub fn expand(options: &Options, input: Option<&Type>, mistakes: &mut Mistakes) -> Option<TokenStream> {
    let Some(acts_as) = options.get("acts_as") else {
        for meta in ["roles", "share", "trigger", "schedule"].into_iter().filter_map(|name| options.get(name)) {
            mistakes.add(meta, "name the identity that its runs have, as in `acts_as = helpdesk, roles(agent)`");
        }
        return None;
    };
    if !options.has("background") {
        mistakes.add(acts_as, "only a run acts as another; add `background`");
    }
    for name in ["access", "route", "rest_only", "destructive", "approval"] {
        options.exclude("acts_as", name, "only the application starts it", mistakes);
    }
    options.exclude("trigger", "schedule", "declare an operation for each", mistakes);
    for again in ["trigger", "schedule"].into_iter().flat_map(|name| options.all(name).skip(1)) {
        mistakes.add(again, "this is given twice; declare an operation for each");
    }
    let identity = options.ident("acts_as", mistakes).map(|name| name.to_string()).unwrap_or_default();
    let roles = options.lists("roles", mistakes).concat();
    for admin in roles.iter().filter(|role| *role == "admin") {
        mistakes.add(admin, "it must not act as an admin; declare a role for what it needs");
    }
    let share = optional(options.value("share").map(|rule| rule::expand(Some(rule), Subject::Caller, mistakes)));
    let (trigger, schedule) =
        (optional(trigger(options, input, mistakes)), optional(schedule(options, input, mistakes)));
    Some(quote!(rt::Automation {
        identity: #identity, roles: ::std::vec![#(crate::roles::#roles),*], share: #share, trigger: #trigger, schedule: #schedule,
    }))
}

fn trigger(options: &Options, input: Option<&Type>, mistakes: &mut Mistakes) -> Option<TokenStream> {
    let terms = options.nested("trigger", TRIGGER, mistakes).pop()?;
    let all = [
        ("create", quote!(Create)),
        ("update", quote!(Update)),
        ("delete", quote!(Delete)),
        ("restore", quote!(Restore)),
    ];
    let actions: Vec<_> = all.into_iter().filter(|(name, _)| terms.has(name)).map(|(_, action)| action).collect();
    if actions.is_empty() {
        mistakes.add(options.get("trigger"), "name the actions that set it off: create, update, delete or restore");
    }
    let when = optional(terms.value("when").map(|rule| rule::expand(Some(rule), Subject::Written, mistakes)));
    let Some(entity) = input.and_then(|ty| syntax::inside(ty, "Write")) else {
        mistakes.add(options.get("trigger"), "a trigger's handler names its entity: take `write: Write<Ticket>`");
        return None;
    };
    let entity = quote_spanned!(entity.span()=> <#entity as ::onefold::Entity>::__NAME);
    Some(quote!(rt::OnWrite { entity: #entity, actions: &[#(rt::Action::#actions),*], when: #when }))
}

fn schedule(options: &Options, input: Option<&Type>, mistakes: &mut Mistakes) -> Option<TokenStream> {
    let terms = options.nested("schedule", SCHEDULE, mistakes).pop()?;
    input.inspect(|input| mistakes.add(input, "a schedule gives no arguments; remove this"));
    let Some((cron, zone)) = terms.text("cron", mistakes).zip(terms.text("zone", mistakes)) else {
        mistakes.add(options.get("schedule"), format!("write this option as `schedule({})`", SCHEDULE.join(", ")));
        return None;
    };
    if let Err(why) = cron.value().parse::<croner::Cron>() {
        mistakes.add(&cron, format!("write the minute, hour, day, month and weekday, as in \"30 2 * * MON\". {why}"));
    }
    Some(quote!(rt::Schedule { cron: #cron, zone: #zone }))
}
