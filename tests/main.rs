//! Black-box tests, over real HTTP and a real database: SQLite, or PostgreSQL with `ONEFOLD_TEST_DATABASE_URL`.

mod fixtures;
mod support;

mod access;
mod accounts;
mod agent_limits;
mod approvals;
mod audit;
mod automation;
mod backup;
mod bad_input;
mod batches;
mod command_line;
mod compile_errors;
mod computed_fields;
mod concurrency;
mod console;
mod contract;
mod declarations;
mod declared_approvals;
mod desk;
mod events;
mod existing;
mod export;
mod expressions;
mod files;
mod fuzz;
mod handlers;
mod hostile_agent;
mod import;
mod import_layouts;
mod import_references;
mod import_spellings;
mod isolation;
mod large_values;
mod layers;
mod leaks;
mod manual;
mod mcp;
mod mcp_resources;
mod money;
mod non_interference;
mod numbers;
mod oauth_flow;
mod oauth_tokens;
mod ownership;
mod previews;
mod privileges;
mod proposals;
mod providers;
mod purge;
mod queries;
mod query_model;
mod requests;
mod retail;
mod rules;
mod runs;
mod search;
mod secrets;
mod services;
mod sets;
mod sign_in;
mod soft_delete;
mod surfaces;
mod tenants;
mod text_order;
mod transitions;
mod undo;
mod upgrade;
mod values;
mod webhooks;
mod whole_answers;
mod withheld;
mod workflow;
mod write_paths;

// The example application's roles, and one more.
onefold::roles! {
    global { sales, clerk }
    tenant { owner, agent }
    guest { customer }
}
