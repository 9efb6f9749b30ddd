//! The example application: a music store, and a helpdesk for many organisations.

pub mod helpdesk;
#[cfg(doctest)]
mod manual;
pub mod store;

onefold::roles! {
    global { sales }
    tenant { owner, agent }
    guest { customer }
}

/// Everything declared in the modules above, with the guides and the migrations.
pub fn app() -> onefold::App {
    onefold::app!()
        .forbid_in_tool_names(["payment", "checkout", "portal", "stripe", "callback"])
        .demo(store::demo)
        .demo(helpdesk::demo)
}
