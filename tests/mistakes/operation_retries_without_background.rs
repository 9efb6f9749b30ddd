use onefold::prelude::*;

/// Takes a while.
#[operation(retries = 3)]
async fn reindex(cx: &Cx) -> Result<()> {
    cx.user().map(drop)
}

fn main() {}
