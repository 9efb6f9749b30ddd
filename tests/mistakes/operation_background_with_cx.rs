use onefold::prelude::*;

/// Takes a while.
#[operation(background)]
async fn reindex(cx: &Cx) -> Result<()> {
    cx.user().map(drop)
}

fn main() {}
