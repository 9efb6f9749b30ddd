use onefold::prelude::*;

/// Tidy up.
#[operation(background, acts_as = janitor, schedule(cron = "0 25 * * *", zone = "UTC"))]
async fn tidy(_run: &Run) -> Result<()> {
    Ok(())
}

fn main() {}
