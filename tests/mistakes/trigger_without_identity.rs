use onefold::prelude::*;

/// Greet a user.
#[operation(background, trigger(create))]
async fn greet(_run: &Run, _write: Write<User>) -> Result<()> {
    Ok(())
}

fn main() {}
