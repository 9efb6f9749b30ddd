//! The `onefold` command.

fn main() -> std::process::ExitCode {
    onefold_app::app().run()
}
