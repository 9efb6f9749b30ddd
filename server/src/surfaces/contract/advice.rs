//! What `gen` says of declarations that work, but hardly as they were meant.

use uuid::Uuid;

use crate::{
    schema::{Action, Caller, Exposure, Reach, Registry},
    sql::View,
};

/// The required fields that someone who may create their record may not write.
pub fn unwritable_fields(registry: &'static Registry) -> Vec<String> {
    let mut advice = Vec::new();
    let with = |roles: &[&str], tenant_role: Option<&str>| Caller {
        roles: roles.iter().map(|role| (*role).to_owned()).collect(),
        memberships: tenant_role.map(|role| (Uuid::nil(), role.to_owned())).into_iter().collect(),
        ..Caller::admin(Uuid::nil())
    };
    let mut callers = vec![
        ("callers who are not signed in".to_owned(), None),
        ("users without a role".into(), Some(with(&[], None))),
    ];
    callers.extend(registry.roles.0.iter().map(|role| {
        let caller = if role.reach == Reach::Global { with(&[role.name], None) } else { with(&[], Some(role.name)) };
        (format!("the role `{}`", role.name), Some(caller))
    }));
    for entity in registry.entities.iter().filter(|entity| !entity.builtin) {
        for field in entity.fields.iter().filter(|field| entity.requires(field)) {
            let is_stuck = |caller: &Option<Caller>| {
                let view = View::of(registry, caller.as_ref(), Exposure::RestOnly);
                view.may(entity, Action::Create) && !view.may_write(entity, field)
            };
            advice.extend(callers.iter().find(|(_, caller)| is_stuck(caller)).map(|(who, _)| {
                format!(
                    "{0}.{1} is required, but {who} may create a {0} and may not write it, so their creates fail. \
                     Give it a `default`, or make it an `Option`.",
                    entity.name, field.name
                )
            }));
        }
    }
    advice
}
