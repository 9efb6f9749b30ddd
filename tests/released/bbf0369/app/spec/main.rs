//! The application's command.

#[global_allocator]
static ALLOCATOR: onefold::Allocator = onefold::Allocator;

fn main() -> std::process::ExitCode {
    library::app().run()
}
