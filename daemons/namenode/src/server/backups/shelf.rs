//! Where backups are kept: a folder of a volume, or of a bucket.

use std::{
    fmt::Display,
    fs, io,
    path::{Path, PathBuf},
};

use howdah_client::{
    glob::Tree,
    s3::{Access, Bucket, Keys},
};
use howdah_host::task::blocking;
use howdah_journal::{Pieces, read_pieces, write_pieces};
use howdah_runtime::disk;
use tokio::io::AsyncWriteExt;
use tokio_stream::StreamExt;

pub(super) struct Shelf {
    place: String,
    store: Store,
}

enum Store {
    Volume(PathBuf),
    S3 { bucket: Bucket, folder: String },
}

impl Shelf {
    pub fn open(place: &str, secret_dir: Option<&Path>) -> io::Result<Self> {
        let store = match place.strip_prefix("s3://") {
            Some(rest) => {
                let (bucket, folder) = rest.split_once('/').unwrap_or((rest, ""));
                let bucket = Bucket::new(bucket, access(secret_dir)?)?;
                Store::S3 { bucket, folder: folder.trim_end_matches('/').into() }
            }
            None if place.starts_with('/') => Store::Volume(place.into()),
            None => {
                return Err(io::Error::other(format!(
                    "{place:?} is neither s3://BUCKET/FOLDER nor an absolute path"
                )));
            }
        };
        Ok(Self { place: place.trim_end_matches('/').into(), store })
    }

    pub fn location(&self, name: impl Display) -> String {
        format!("{}/{name}", self.place)
    }

    pub async fn list(&self) -> io::Result<Vec<String>> {
        let names = match &self.store {
            Store::Volume(dir) => {
                on_volume(dir, |dir| {
                    disk::create_dir(dir)?;
                    fs::read_dir(dir)?
                        .map(|it| Ok(it?.file_name().to_string_lossy().into()))
                        .collect()
                })
                .await
            }
            Store::S3 { bucket, folder } => (bucket.list(folder).await.map_err(io::Error::other))
                .map(|all| all.iter().map(|it| String::from_utf8_lossy(&it.name).into()).collect()),
        };
        names.map_err(disk::at(self.place.as_ref()))
    }

    /// It appears whole, or not at all.
    pub async fn put(&self, name: &str, mut pieces: Pieces) -> io::Result<()> {
        let stored = async {
            match &self.store {
                Store::Volume(dir) => {
                    on_volume(dir, disk::create_dir).await?;
                    let (path, draft) =
                        (dir.join(name), dir.join(name).with_added_extension("draft"));
                    let file = write_pieces(&draft, pieces).await?;
                    let publish = move |dir: &Path| {
                        disk::sync_file(&file, &draft)?;
                        fs::rename(&draft, path)?;
                        disk::sync_dir(dir)
                    };
                    on_volume(dir, publish).await
                }
                Store::S3 { bucket, folder } => {
                    let mut object = bucket.create(&format!("{folder}/{name}"))?;
                    while let Some(piece) = pieces.next().await {
                        object.write_all(&piece?).await?;
                    }
                    object.shutdown().await
                }
            }
        };
        stored.await.map_err(disk::at(self.place.as_ref()))
    }

    pub async fn get(&self, name: &str) -> io::Result<Pieces> {
        Ok(match &self.store {
            Store::Volume(dir) => {
                read_pieces(on_volume(&dir.join(name), |path| fs::File::open(path)).await?)
            }
            Store::S3 { bucket, folder } => {
                let key = format!("{folder}/{name}");
                let status = bucket.status(&key).await.map_err(io::Error::other)?;
                let length = status.ok_or(io::ErrorKind::NotFound)?.length;
                Box::pin(bucket.read(&key, 0..length).await?)
            }
        })
    }

    pub async fn delete(&self, name: &str) -> io::Result<()> {
        match &self.store {
            Store::Volume(dir) => on_volume(&dir.join(name), |path| fs::remove_file(path)).await,
            Store::S3 { bucket, folder } => bucket.delete(&format!("{folder}/{name}")).await,
        }
    }
}

async fn on_volume<T: Send + 'static>(
    path: &Path,
    work: impl FnOnce(&Path) -> io::Result<T> + Send + 'static,
) -> io::Result<T> {
    let path = path.to_owned();
    blocking(move || work(&path)).await
}

fn access(secret_dir: Option<&Path>) -> io::Result<Access> {
    let value = |key: &str| {
        let text = fs::read_to_string(secret_dir?.join(key)).ok()?;
        Some(text.trim_start_matches('\u{feff}').trim().to_owned()).filter(|it| !it.is_empty())
    };
    let required = |key| {
        value(key)
            .ok_or_else(|| io::Error::other(format!("backups in S3 need a secret with {key}")))
    };
    let keys = Keys {
        id: required("AWS_ACCESS_KEY_ID")?,
        secret: required("AWS_SECRET_ACCESS_KEY")?,
        session_token: value("AWS_SESSION_TOKEN"),
    };
    let endpoint = value("AWS_ENDPOINT_URL");
    // Few stores but Amazon's give each bucket a host name.
    Ok(Access {
        path_style: endpoint.is_some(),
        endpoint,
        region: value("AWS_REGION"),
        keys: Some(keys),
    })
}
