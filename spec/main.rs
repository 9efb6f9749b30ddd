//! The `onefold` command.

#[global_allocator]
static ALLOCATOR: onefold::Allocator = onefold::Allocator;

fn main() -> std::process::ExitCode {
    onefold_app::app().run()
}
