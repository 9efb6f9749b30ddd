//! What the store sells. Anyone who is signed in may read it.

use onefold::prelude::*;

/// A musician or a band.
#[entity(soft_delete)]
#[access(read = signed_in)]
pub struct Artist {
    #[field(key)]
    pub artist_id: i64,
    #[field(len = ..=120, label, search, index)]
    pub name: String,
}

/// A release by one artist.
#[entity(soft_delete, search(artist))]
#[access(read = signed_in)]
pub struct Album {
    #[field(key)]
    pub album_id: i64,
    #[field(len = ..=160, label, search)]
    pub title: String,
    #[field(references = Artist, inverse = albums)]
    pub artist_id: i64,
    #[field(computed = tracks.count())]
    pub track_count: i64,
}

/// A style of music.
#[entity(soft_delete)]
#[access(read = signed_in)]
pub struct Genre {
    #[field(key)]
    pub genre_id: i64,
    #[field(len = ..=120, label, search)]
    pub name: String,
}

/// A file format in which tracks are sold.
#[entity(soft_delete)]
#[access(read = signed_in)]
pub struct MediaType {
    #[field(key)]
    pub media_type_id: i64,
    #[field(len = ..=120, label, search)]
    pub name: String,
}

/// A song or a video that can be bought by itself.
#[entity(soft_delete, search(album, album.artist))]
#[access(read = signed_in)]
pub struct Track {
    #[field(key)]
    pub track_id: i64,
    #[field(len = ..=200, label, search, index)]
    pub name: String,
    #[field(references = Album, inverse = tracks)]
    pub album_id: Option<i64>,
    #[field(references = MediaType)]
    pub media_type_id: i64,
    #[field(references = Genre)]
    pub genre_id: Option<i64>,
    #[field(len = ..=220, search)]
    pub composer: Option<String>,
    /// The playing time.
    #[field(range = 0..)]
    pub milliseconds: i32,
    /// The size of the file.
    #[field(range = 0..)]
    pub bytes: Option<i64>,
    /// Today's price.
    #[field(range = 0..)]
    pub unit_price: Decimal<2>,
}

/// A named collection of tracks.
#[entity(soft_delete)]
#[access(read = signed_in)]
pub struct Playlist {
    #[field(key)]
    pub playlist_id: i64,
    #[field(len = ..=120, label, search)]
    pub name: String,
}

/// Puts one track on one playlist.
#[entity]
#[access(read = signed_in)]
pub struct PlaylistTrack {
    #[field(key, references = Playlist, inverse = playlist_tracks)]
    pub playlist_id: i64,
    #[field(key, references = Track, inverse = playlist_tracks)]
    pub track_id: i64,
}
