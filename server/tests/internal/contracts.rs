//! What `gen` says of changes to declarations that are made at run time.

use serde_json::json;

use super::migrations::entity;
use crate::{
    App,
    schema::{Effect, Field, Kind, Reach, Registry, Role, Rule, Test},
    surfaces::contract::{advice, breaks, openapi, tools},
};

mod nightly {
    use crate::prelude::*;

    /// Make a report.
    #[operation(background)]
    pub async fn report(_: &Run) -> Result<i64> {
        Ok(7)
    }
}

#[test]
fn a_run_that_comes_to_write_breaks_no_caller_and_offers_no_dry_run() {
    let app = App::new("reports", "1").modules_in(concat!(module_path!(), "::nightly"));
    let [reads, writes] = [Effect::ReadOnly, Effect::Write].map(|effect| {
        let set = |registry: &mut Registry| {
            registry.operations.iter_mut().filter(|each| !each.builtin).for_each(|each| each.effect = effect)
        };
        let registry = app.declared.build(set).unwrap();
        (
            openapi::whole(registry),
            json!({"tools": [tools::definition(registry, registry.operation("report").unwrap())]}),
        )
    });
    assert_eq!(
        [breaks::in_openapi(&reads.0, &writes.0), breaks::in_tools(&reads.1, &writes.1)],
        [[].into(), [].into()]
    );
    let offered = json!([writes.0["paths"]["/api/v1/operations/report"], writes.1]).to_string();
    assert!(offered.contains("run_id") && !offered.contains("dry_run"), "{offered}");
}

#[test]
fn a_required_field_that_a_creator_may_not_write_is_named() {
    let only = |role| Rule { test: Test::Role(role), text: role };
    let limit = Field { write: Some(only("manager")), ..Field::new("limit", Kind::I64) };
    let advice = |create, limit: &Field| {
        let mut app = App::new("shop", "1")
            .roles(&[Role { name: "manager", reach: Reach::Global }, Role { name: "rep", reach: Reach::Global }]);
        app.declared.entities.push(entity("customer", [limit.clone()]).completed());
        app.declared.entities[0].rules.create = only(create);
        advice::unwritable_fields(app.registry(&[]).unwrap()).concat()
    };
    assert!(advice("rep", &limit).starts_with("customer.limit is required, but the role `rep` may create"));
    assert_eq!(advice("manager", &limit) + &advice("rep", &Field { default: Some(&|| json!(0)), ..limit }), "");
}
