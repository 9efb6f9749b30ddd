//! Assembles the modules and the surfaces into an application, with its settings and commands.

mod application;
mod cli;
pub mod generate;
mod instance;
mod modules;
#[doc(hidden)]
pub mod private;
mod router;
pub mod testing;

pub use application::App;
pub use cli::mount::mount;
pub use generate::Options;
pub use instance::{Client, Instance, open_store, transact_as};
pub use modules::ModuleSettings;
pub use router::all_routes;
