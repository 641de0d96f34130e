//! The stored format, against bytes that are spelled out from its specification.

use gbm_base::ErrorKind;
use gbm_model::Options;
use gbm_model::model::{Buckets, Distribution};

use super::tables::{numbers, predict, texts};
use crate::Model;

/// Puts the header before a body: the magic bytes, the version and the body's digest.
pub(super) fn with_header(version: u32, body: &[u8]) -> Vec<u8> {
    [b"ARROWGBM", &version.to_le_bytes()[..], &xxhash_rust::xxh3::xxh3_128(body).to_le_bytes(), body].concat()
}

/// Returns a version 1 body with a custom loss, a text and a numeric feature, and one tree with each kind of split.
fn version_one_body() -> Vec<u8> {
    let (float64, float32) = (|x: f64| x.to_le_bytes().to_vec(), |x: f32| x.to_le_bytes().to_vec());
    let features = b"\x02\x01c\x04\x01\x00\x02\x01a\x01b\x00\x01x\x00\x00\x00".to_vec();
    let objective = [b"\x0a\x03own\x00\x00\x01".to_vec(), float64(100.0)].concat();
    let encodings = [vec![1, 0, 2], float32(1.0), float32(f32::NAN)].concat();
    let numerical_split = [vec![1, 0], float64(0.5), vec![0, 2, 4], float32(1.0)].concat();
    let categorical_split = [vec![0, 1, 1, 1, 1, 1, 3], float32(1.0)].concat();
    let derived_split = [vec![0, 2, 0], float64(2.0), vec![0, 5, 7], float32(1.0)].concat();
    let leaves = [1.0, 2.0, 3.0, 4.0].map(|value| [float64(value), float64(1.0)].concat()).concat();
    let summary = b"\x00\x00\x00\x00\x02{}\x00\x00\x00".to_vec();
    [
        features,
        objective,
        encodings,
        vec![1, 3],
        numerical_split,
        categorical_split,
        derived_split,
        vec![4],
        leaves,
        summary,
    ]
    .concat()
}

#[test]
fn version_one_reads_as_specified() {
    let model = Model::from_bytes(&with_header(1, &version_one_body())).unwrap();
    let features =
        [texts("c", [Some("a"), Some("b"), Some("a"), Some("b"), None]), numbers("x", [0.5, 0.0, 1.0, 1.0, f64::NAN])];
    assert_eq!(predict(&model, &features, &Options::new()), [101.0, 102.0, 103.0, 104.0, 104.0]);
    assert_eq!(model.to_string(), "gbm model: own, 1 round, 2 features");
}

#[test]
fn damage_and_newer_versions_are_errors() {
    let intact = with_header(1, &version_one_body());
    for index in 0..intact.len() {
        let mut flipped = intact.clone();
        flipped[index] ^= 4;
        for damaged in [&flipped[..], &intact[..index]] {
            assert_eq!(Model::from_bytes(damaged).unwrap_err().kind(), ErrorKind::Model);
        }
    }
    assert!(Model::from_bytes(&with_header(3, &version_one_body())).unwrap_err().to_string().contains("version 3"));
}

#[derive(Clone)]
struct Section {
    tag: &'static str,
    is_required: bool,
    content: Vec<u8>,
}

fn required(tag: &'static str, content: Vec<u8>) -> Section {
    Section { tag, is_required: true, content }
}

fn optional(tag: &'static str, content: Vec<u8>) -> Section {
    Section { tag, is_required: false, content }
}

/// Returns the sections of a model with no features and three constant trees. The first two trees are one round.
fn sections() -> Vec<Section> {
    // A tree has no splits, and then a list of one whole number for its values and another for its covers.
    let tree = |value: u8| vec![0, 2, 1, value + 1, 2, 1, 2];
    let outputs = [&b"\x05huber\x00\x01"[..], &2_f64.to_le_bytes(), &[0, 0, 1], &100_f64.to_le_bytes()].concat();
    vec![
        required("features", vec![0]),
        required("outputs", outputs),
        required("compact_trees", [vec![0, 0, 3], tree(1), tree(2), tree(4)].concat()),
        required("forest", vec![1, 2, 0]),
        required("summary", b"\x00\x00\x00\x00\x02{}\x00\x00".to_vec()),
    ]
}

fn version_two(sections: &[Section]) -> Vec<u8> {
    let mut body = vec![sections.len() as u8];
    for Section { tag, is_required, content } in sections {
        let (mut length, mut rest) = (Vec::new(), content.len());
        while rest >= 0x80 {
            length.push(rest as u8 | 0x80);
            rest >>= 7;
        }
        length.push(rest as u8);
        body.extend([&[tag.len() as u8], tag.as_bytes(), &[u8::from(*is_required)], &length, content].concat());
    }
    with_header(2, &body)
}

#[test]
fn version_two_reads_and_writes_as_specified() {
    let bytes = version_two(&sections());
    let model = Model::from_bytes(&bytes).unwrap();
    let predict_after = |rounds| predict(&model, &[numbers("x", [0.0])], &Options::new().with("n_trees", rounds))[0];
    assert_eq!([0, 1, 2, 3].map(predict_after), [100.0, 103.0, 107.0, 107.0]);
    assert_eq!(model.to_string(), "gbm model: huber, 2 rounds, 0 features");
    assert_eq!(model.to_bytes(), bytes);
}

#[test]
fn the_section_trees_is_read_and_written_as_compact_trees() {
    let tree = |value: f64| [&[0, 1][..], &value.to_le_bytes(), &1_f64.to_le_bytes()].concat();
    let mut plain = sections();
    plain[2] = required("trees", [vec![0, 3], tree(1.0), tree(2.0), tree(4.0)].concat());
    assert_eq!(Model::from_bytes(&version_two(&plain)).unwrap().to_bytes(), version_two(&sections()));
}

#[test]
fn compact_trees_share_their_tests_and_keep_every_number() {
    let with_trees = |test: u8, covers: &[u8]| {
        let at_most_four = [&[0, 0][..], &4_f64.to_le_bytes(), &[1]].concat();
        let split = [&[1, test, 1, 3][..], &2.5_f32.to_le_bytes()].concat();
        let singles = [&[1, 2][..], &0.5_f32.to_le_bytes(), &(-0.25_f32).to_le_bytes()].concat();
        let doubles = [&[0, 2][..], &0.1_f64.to_le_bytes(), &1e-300_f64.to_le_bytes()].concat();
        let mut sections = sections();
        sections[0].content = b"\x01\x01x\x00\x00\x00".to_vec();
        sections[2].content =
            [&[0, 1], &at_most_four[..], &[2], &split, &singles, covers, &split, &doubles, covers].concat();
        version_two(&sections)
    };
    let bytes = with_trees(0, &[2, 2, 4, 8]);
    let model = Model::from_bytes(&bytes).unwrap();
    assert_eq!(predict(&model, &[numbers("x", [4.0, 4.5, f64::NAN])], &Options::new()), [100.6, 99.75, 100.6]);
    assert_eq!(model.inner.data.trees[1].leaves.iter().map(|leaf| leaf.cover).collect::<Vec<_>>(), [3.0, 7.0]);
    assert_eq!(model.to_bytes(), bytes);
    assert!(Model::from_bytes(&with_trees(1, &[2, 2, 4, 8])).unwrap_err().to_string().contains("has no test"));
    assert!(Model::from_bytes(&with_trees(0, &[2, 1, 4])).unwrap_err().to_string().contains("lacks its value"));
}

#[test]
fn a_small_model_cannot_stand_for_gigabytes_of_categories() {
    // One test lists 2^16 categories, and a tree makes it in 2^15 splits.
    let test = [&[0, 1, 0x80, 0x80, 0x04][..], &[0; 1 << 16], &[1]].concat();
    let splits = [&[0x80, 0x80, 0x02][..], &[0; 7 << 15]].concat();
    let mut sections = sections();
    sections[2].content = [&[0, 1], &test[..], &[1], &splits, &[2, 0, 2, 0]].concat();
    let error = Model::from_bytes(&version_two(&sections)).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Limit, "{error}");
}

#[test]
fn an_unknown_section_is_skipped_unless_it_is_required() {
    let read_with = |section| Model::from_bytes(&version_two(&[sections(), vec![section]].concat()));
    assert_eq!(read_with(optional("later", vec![9, 9])).unwrap().to_bytes(), version_two(&sections()));
    let message = read_with(required("later", vec![])).unwrap_err().to_string();
    assert!(message.contains("section 'later'") && message.contains("Upgrade"), "{message}");
    assert!(read_with(required("forest", vec![0, 0])).unwrap_err().to_string().contains("twice"));
    assert!(Model::from_bytes(&version_two(&sections()[1..])).unwrap_err().to_string().contains("'features'"));
}

#[test]
fn a_version_one_model_is_the_same_once_stored_again() {
    let first = Model::from_bytes(&with_header(1, &version_one_body())).unwrap();
    let second = Model::from_bytes(&first.to_bytes()).unwrap();
    assert_eq!(format!("{:?}", first.inner.data), format!("{:?}", second.inner.data));
}

#[test]
fn the_distributions_read_as_specified() {
    let edges = [&0_f64.to_le_bytes()[..], &9_f64.to_le_bytes(), &[1], &4_f64.to_le_bytes()].concat();
    let with_counts = |counts: &[u8]| {
        let mut sections = sections();
        sections[0].content = b"\x01\x01x\x00\x00\x00".to_vec();
        sections.push(optional("distributions", [&[1, 100, 20, 0], &edges[..], counts].concat()));
        version_two(&sections)
    };
    let model = Model::from_bytes(&with_counts(&[2, 30, 50])).unwrap();
    let buckets = Buckets::Numbers { range: [0.0, 9.0], edges: vec![4.0] };
    assert_eq!(
        model.inner.data.summary.distributions,
        [Distribution { rows: 100, missing: 20, buckets, counts: vec![30, 50] }]
    );
    assert_eq!(model.to_bytes(), with_counts(&[2, 30, 50]));
    assert!(Model::from_bytes(&with_counts(&[1, 80])).unwrap_err().to_string().contains("remembers"));
}
