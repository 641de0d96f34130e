//! The rows that one tree is grown on, with a byte for each of their values.

use bytemuck::{Pod, Zeroable, cast_slice, cast_slice_mut};
use gbm_base::numeric::Merge;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// The number of rows in a chunk, which is also the number of bits in a mask.
pub(super) const CHUNK_ROWS: usize = 64;
/// The indices of the planes. The plane of each column follows them.
pub(super) const GRADIENT_PLANE: usize = 0;
pub(super) const HESSIAN_PLANE: usize = 1;
pub(super) const FIRST_COLUMN_PLANE: usize = 2;
/// This is added to every gradient, so that it can be stored without a sign.
pub(super) const GRADIENT_BIAS: i32 = 128;

/// One value of each of 64 rows.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, align(64))]
pub(super) struct Chunk(pub [u8; CHUNK_ROWS]);

/// A sample of the training rows. A *plane* holds one value of every row: its gradient, its hessian or a column's bin.
///
/// The order of the rows depends on the shards and the threads. No result depends on it, because the learner uses only
/// integer sums, minima and maxima of the rows.
#[derive(Default)]
pub struct Sample {
    pub(super) planes: usize,
    /// The number of chunks in each plane.
    pub(super) width: usize,
    /// The planes, one after another. Any further chunks are working memory.
    pub(super) chunks: Vec<Chunk>,
    /// For each chunk of a plane, a bit for each position that holds a row. Any further masks are working memory.
    pub(super) masks: Vec<u64>,
    /// Working memory for drawing the next sample.
    pub(super) scratch: Vec<Chunk>,
}

/// Makes a list at least this long. Unlike `resize`, it adds at most a quarter to the memory that is needed.
#[inline]
pub(super) fn grow_to<T: Pod>(values: &mut Vec<T>, len: usize) {
    if values.len() < len {
        values.reserve_exact(len + len / 4 - values.len());
        values.resize(len + len / 4, T::zeroed());
    }
}

/// Sets the masks of rows that lie side by side. There must be no more masks than those rows need.
#[inline]
pub(super) fn mark_first_rows(masks: &mut [u64], rows: usize) {
    for (first, mask) in (0..).step_by(CHUNK_ROWS).zip(masks) {
        *mask = u64::MAX >> (first + CHUNK_ROWS).saturating_sub(rows);
    }
}

impl Sample {
    fn plane(&self, plane: usize) -> &[Chunk] {
        &self.chunks[plane * self.width..][..self.width]
    }
}

impl Merge for Sample {
    fn merge(&mut self, other: Self) {
        let planes: Vec<&[Chunk]> =
            (0..self.planes).flat_map(|plane| [self.plane(plane), other.plane(plane)]).collect();
        self.chunks = planes.concat();
        self.masks.truncate(self.width);
        self.masks.extend(&other.masks[..other.width]);
        self.width += other.width;
    }
}

/// The form in which a sample travels from a shard.
#[derive(Serialize, Deserialize)]
struct SampleBytes<'a> {
    planes: usize,
    #[serde(serialize_with = "serialize_bytes")]
    chunks: &'a [u8],
    #[serde(serialize_with = "serialize_bytes")]
    masks: &'a [u8],
}

fn serialize_bytes<S: Serializer>(bytes: &&[u8], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_bytes(bytes)
}

impl Serialize for Sample {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let masks: Vec<u8> = self.masks[..self.width].iter().flat_map(|mask| mask.to_le_bytes()).collect();
        let chunks = cast_slice(&self.chunks[..self.planes * self.width]);
        SampleBytes { planes: self.planes, chunks, masks: &masks }.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Sample {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let SampleBytes { planes, chunks: bytes, masks } = SampleBytes::deserialize(deserializer)?;
        let masks: Vec<u64> = masks.as_chunks().0.iter().map(|&mask| u64::from_le_bytes(mask)).collect();
        if planes.checked_mul(masks.len() * CHUNK_ROWS) != Some(bytes.len()) {
            return Err(serde::de::Error::custom("a sample's planes do not match its masks"));
        }
        let mut chunks = vec![Chunk::zeroed(); planes * masks.len()];
        cast_slice_mut(&mut chunks).copy_from_slice(bytes);
        Ok(Self { planes, width: masks.len(), chunks, masks, scratch: Vec::new() })
    }
}
