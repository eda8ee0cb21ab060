//! The jobs' inputs, and what their outputs must be.

use std::hash::BuildHasher;

use anyhow::{Context, Result, ensure};
use foldhash::{HashMap, quality::FixedState};
use howdah_client::{Hdfs, hdfs::CreateOptions};
use rand::{Rng, RngExt, SeedableRng, rngs::SmallRng};

use crate::systems::Client;

const VOCABULARY: usize = 500_000;
const ROW_BYTES: usize = 100;
const KEY_BYTES: usize = 10;
const CHUNK_BYTES: usize = 1_000_000;

pub type Counts = HashMap<String, u64>;

/// Lines of 5 to 19 made-up words, whose frequencies follow Zipf's law.
pub struct Text {
    pub path: String,
    pub words: Counts,
    /// For each word, the words in all lines that start with it.
    pub by_first_word: Counts,
}

impl Text {
    pub async fn store(client: &Client, path: &str, bytes: u64) -> Result<Self> {
        let mut random = SmallRng::seed_from_u64(bytes);
        // Commoner words are shorter.
        let word = |rank: usize| -> String {
            let letters = 2 + (rank + 1).ilog(4) + random.random_range(0..3);
            (0..letters).map(|_| random.random_range('a'..='z')).collect()
        };
        let vocabulary: Vec<_> = (0..VOCABULARY.min(bytes as usize / 10)).map(word).collect();
        let (mut uses, mut led) = (vec![0; vocabulary.len()], vec![0; vocabulary.len()]);
        let mut file = client.hdfs()?.create(path, CreateOptions::overwriting()).await?;
        let (mut chunk, mut written) = (String::new(), 0);
        while written < bytes {
            while chunk.len() < CHUNK_BYTES.min((bytes - written) as usize) {
                let length = random.random_range(5..20);
                for place in 0..length {
                    let rank = (vocabulary.len() as f32).powf(random.random()) as usize - 1;
                    uses[rank] += 1;
                    led[rank] += if place == 0 { length } else { 0 };
                    chunk += &vocabulary[rank];
                    chunk.push(if place + 1 == length { '\n' } else { ' ' });
                }
            }
            file.write(chunk.as_bytes()).await?;
            written += chunk.len() as u64;
            chunk.clear();
        }
        file.close().await?;
        let by_word = |counts: Vec<u64>| {
            let mut sums = Counts::default();
            for (word, count) in vocabulary.iter().zip(counts).filter(|(_, count)| *count > 0) {
                *sums.entry(word.clone()).or_default() += count;
            }
            sums
        };
        Ok(Self { path: path.into(), words: by_word(uses), by_first_word: by_word(led) })
    }
}

pub async fn check_counts(hdfs: &Hdfs, output: &str, expected: &Counts) -> Result<()> {
    let mut found = Counts::default();
    for (part, _) in hdfs.glob(&format!("{output}/part-*")).await? {
        for line in String::from_utf8(hdfs.read(&part).await?)?.lines() {
            let (word, count) = line.split_once('\t').context("a line has no count")?;
            ensure!(found.insert(word.into(), count.parse()?).is_none(), "{word} is there twice");
        }
    }
    ensure!(found == *expected, "the counts in {output} are wrong");
    Ok(())
}

/// Random rows of TeraSort's length.
pub struct Rows {
    pub path: String,
    sum: u64,
}

impl Rows {
    pub async fn store(client: &Client, path: &str, bytes: u64) -> Result<Self> {
        let (mut random, mut sum) = (SmallRng::seed_from_u64(bytes), 0);
        let mut file =
            client.hdfs()?.create(&format!("{path}/rows"), CreateOptions::overwriting()).await?;
        let mut chunk = vec![0; CHUNK_BYTES];
        for _ in 0..bytes / CHUNK_BYTES as u64 {
            random.fill_bytes(&mut chunk);
            sum = add_rows(sum, &chunk);
            file.write(&chunk).await?;
        }
        file.close().await?;
        Ok(Self { path: path.into(), sum })
    }

    pub async fn check_sorted(&self, hdfs: &Hdfs, output: &str) -> Result<()> {
        let (mut sum, mut last) = (0, [0; KEY_BYTES]);
        for (part, _) in hdfs.glob(&format!("{output}/part-*")).await? {
            let rows = hdfs.read(&part).await?;
            for row in rows.chunks(ROW_BYTES) {
                ensure!(last[..] <= row[..KEY_BYTES], "{part} is out of order");
                last.copy_from_slice(&row[..KEY_BYTES]);
            }
            sum = add_rows(sum, &rows);
        }
        ensure!(sum == self.sum, "{output} has other rows than the input");
        Ok(())
    }
}

/// The same in any order.
fn add_rows(sum: u64, rows: &[u8]) -> u64 {
    let hashes = rows.chunks(ROW_BYTES).map(|row| FixedState::with_seed(1).hash_one(row));
    hashes.fold(sum, u64::wrapping_add)
}
