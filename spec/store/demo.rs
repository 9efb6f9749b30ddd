//! Made-up records for `serve --demo`.

use onefold::prelude::*;

use super::*;

const ALBUMS: [(&str, &str, &str, [&str; 3]); 3] = [
    ("The Paper Kites of Oslo", "Thermals", "Folk", ["Updraft", "String Theory", "Low Tide Landing"]),
    ("Marguerite Volt", "Night Bus", "Electronic", ["Last Stop", "Sodium Light", "Request Stop"]),
    ("Quartet Zéro", "Rest Notes", "Jazz", ["Count In", "Blue Margin", "Coda for Two"]),
];

const CUSTOMERS: [(&str, &str, &str); 3] =
    [("Sample", "North", "Norway"), ("Sample", "South", "Chile"), ("Sample", "East", "Japan")];

/// A small catalogue, and a few orders placed by `sales@example.com`.
pub async fn demo(instance: Instance) -> Result<()> {
    let stock = async |cx: &Cx| {
        let format = cx.create(NewMediaType::new("FLAC audio file")).await?;
        let playlist = cx.create(NewPlaylist::new("Openers")).await?;
        let mut tracks = Vec::new();
        for (artist, title, genre, names) in ALBUMS {
            let (artist, genre) = (cx.create(NewArtist::new(artist)).await?, cx.create(NewGenre::new(genre)).await?);
            let album = cx.create(NewAlbum::new(title, artist.artist_id)).await?;
            for (name, seconds) in names.into_iter().zip([187, 243, 305]) {
                let track = NewTrack::new(name, format.media_type_id, seconds * 1000, Decimal::from_units(99));
                let track = NewTrack { album_id: Some(album.album_id), genre_id: Some(genre.genre_id), ..track };
                tracks.push(cx.create(track).await?.track_id);
            }
            cx.create(NewPlaylistTrack::new(playlist.playlist_id, tracks[tracks.len() - names.len()])).await?;
        }

        let rep = cx
            .create(NewEmployee { email: Some("sales@example.com".into()), ..NewEmployee::new("Sales", "Sample") })
            .await?;
        let mut customers = Vec::new();
        for (first_name, last_name, country) in CUSTOMERS {
            let customer = NewCustomer::new(first_name, last_name, format!("{}@example.com", last_name.to_lowercase()));
            let customer =
                NewCustomer { country: Some(country.into()), support_rep_id: Some(rep.employee_id), ..customer };
            customers.push(cx.create(customer).await?.customer_id);
        }
        Ok((tracks, customers))
    };
    let (tracks, customers) = instance.admin().transact(stock).await?;

    let sales = instance.user("sales@example.com", &["sales"]).await?;
    for (at, customer_id) in customers.into_iter().enumerate() {
        let lines: Vec<_> =
            tracks.iter().skip(at).step_by(at + 2).map(|track_id| json!({"track_id": track_id})).collect();
        sales.call("place_order", json!({"customer_id": customer_id, "lines": lines})).await?;
    }
    Ok(())
}
