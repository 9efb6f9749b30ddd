//! The part of a form in which a person narrows a grant or a token.

use maud::{Markup, html};
use uuid::Uuid;

use super::browser::Browser;
use crate::{
    modules::tenancy::tenant_names,
    schema::{Budget, Caller, Error, Result, Scope},
    surfaces::http::Form,
};

pub fn describe(scope: Scope) -> &'static str {
    match scope {
        Scope::Read => "Read only",
        Scope::Write => "Read, create and change",
        Scope::Delete => "Read, create, change and delete",
    }
}

/// The names of the signed-in person's tenants.
pub async fn tenants(browser: &Browser) -> Result<Vec<(Uuid, String)>> {
    tenant_names(&browser.server.engine.store.reader(), browser.signed_in()?.id).await
}

pub async fn choices(browser: &Browser, widest: Scope) -> Result<Markup> {
    let tenants = tenants(browser).await?;
    Ok(html! {
        fieldset {
            legend { "It may" }
            @for scope in Scope::ALL.into_iter().filter(|scope| *scope <= widest) {
                label.choice { input type="radio" name="access" value=(scope) checked[scope == widest]; (describe(scope)) }
            }
        }
        @if !tenants.is_empty() {
            label { "In" select name="tenant" {
                option value="" { "All my tenants" }
                @for (id, name) in &tenants { option value=(id) { (name) " only" } }
            } }
        }
    })
}

/// The scope and the tenant that the person chose.
pub fn chosen(form: &Form, user: &Caller, widest: Scope) -> Result<(Scope, Option<Uuid>)> {
    let scope = form.get("access").map_or(Ok(widest), str::parse).map_err(Error::invalid)?;
    let own = |id: &str| {
        id.parse()
            .ok()
            .filter(|id| user.role_in(*id).is_some())
            .ok_or_else(|| Error::invalid("That is not one of your tenants."))
    };
    Ok((scope.min(widest), form.get("tenant").map(own).transpose()?))
}

pub fn describe_budget(budget: Budget) -> String {
    match budget {
        Budget::NONE => "A model must ask you for every write.".into(),
        Budget { writes, deletes } => {
            let records = if writes == 1 { "record" } else { "records" };
            format!("A model may write {writes} {records} an hour, and delete {deletes}, without asking.")
        }
    }
}

pub fn budget_choices(present: Budget) -> Markup {
    let shown = if present == Budget::NONE { Budget::USUAL } else { present };
    html! {
        fieldset {
            legend { "In any hour, without asking me, a model may" }
            label { "Write this many records" input type="number" name="write_budget" value=(shown.writes) min="0" max=(u32::MAX) required; }
            label { "Delete this many records" input type="number" name="delete_budget" value=(shown.deletes) min="0" max=(u32::MAX) required; }
            label.choice { input type="checkbox" name="ask_always" value="true" checked[present == Budget::NONE]; "Ask me for every write" }
        }
    }
}

pub fn chosen_budget(form: &Form) -> Result<Budget> {
    let count = |name, usual| {
        let given = form.get(name).map_or(Ok(usual), |given| given.trim().parse());
        given.map_err(|_| Error::invalid("A budget is a whole number of records, 0 or more."))
    };
    Ok(match form.get("ask_always") {
        Some(_) => Budget::NONE,
        None => Budget {
            writes: count("write_budget", Budget::USUAL.writes)?,
            deletes: count("delete_budget", Budget::USUAL.deletes)?,
        },
    })
}
