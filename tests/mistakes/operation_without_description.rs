use onefold::prelude::*;

#[operation]
pub async fn lend(_cx: &Cx) -> Result<()> {
    Ok(())
}

fn main() {}
