//! `cargo xtask scale`: what many entities cost, in an application made by `onefold new`.

use std::{fs, path::Path, time::Instant};

use crate::{Outcome, cargo, root, run};

const EDITS: usize = 5;

/// Ten fields each, with a rule and a reference to the one before.
fn declare(folder: &Path, entities: usize, edit: usize) -> Outcome {
    let entity = |at: usize| {
        let (parent, edit) = (at.saturating_sub(1), if at == 7 { edit } else { 0 });
        format!(
            "/// Thing {at}.\n#[entity(soft_delete)]\n#[access(read = signed_in, write = owner_id == caller.id)]\npub struct Thing{at} {{\n\
             #[field(key)] pub id: i64, #[field(len = 1..={}, label, search)] pub name: String, pub note: Option<String>,\n\
             pub count: i32, pub price: Decimal<2>, pub due: Option<Date>, pub seen: Option<Timestamp>, pub active: bool,\n\
             #[field(references = User, set = caller.id)] pub owner_id: Uuid,\n\
             #[field(references = Thing{parent})] pub parent_id: Option<i64>,\n}}\n",
            200 + edit
        )
    };
    Ok(fs::write(
        folder.join("spec/things.rs"),
        "use onefold::prelude::*;\n".to_owned() + &(0..entities).map(entity).collect::<String>(),
    )?)
}

pub fn measure() -> Outcome {
    let target = std::env::var_os("CARGO_TARGET_DIR").map_or_else(|| root().join("target"), Into::into);
    let folder = target.join("scale");
    drop(fs::remove_dir_all(&folder));
    run(cargo("run --quiet -- new --path .").arg(&folder))?;
    fs::copy(root().join("Cargo.lock"), folder.join("Cargo.lock"))?;
    fs::write(folder.join("spec/lib.rs"), fs::read_to_string(folder.join("spec/lib.rs"))? + "pub mod things;\n")?;
    let there = |arguments| run(cargo(arguments).current_dir(&folder).env("CARGO_TARGET_DIR", &target));
    let listing = || fs::read_to_string(folder.join("spec/generated/tools.json"));
    let with_one = listing()?;

    let mut seconds = Vec::new();
    for edit in 0..=EDITS {
        let started = Instant::now();
        declare(&folder, 50, edit).and_then(|()| there("build --quiet"))?;
        seconds.extend((edit > 0).then(|| started.elapsed().as_secs_f64()));
    }
    seconds.sort_by(f64::total_cmp);
    println!("50 entities, a debug build after editing one: median {:.1} s, of {seconds:.1?}", seconds[EDITS / 2]);

    declare(&folder, 200, 0).and_then(|()| there("run --quiet -- gen"))?;
    if listing()? != with_one {
        return Err("200 more entities changed the tool listing.".into());
    }
    println!("200 more entities leave the tool listing as it was.");
    Ok(())
}
