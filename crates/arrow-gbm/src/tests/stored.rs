//! The stored format, against bytes written by hand from its specification.

use gbm_base::ErrorKind;
use gbm_model::Options;
use gbm_model::model::{Buckets, Distribution};

use super::tables::{numbers, predict, texts};
use crate::Model;

fn sealed(version: u32, body: &[u8]) -> Vec<u8> {
    [b"ARROWGBM", &version.to_le_bytes()[..], &xxhash_rust::xxh3::xxh3_128(body).to_le_bytes(), body].concat()
}

/// A custom loss, a text and a number feature, and one tree with each kind of test.
fn body() -> Vec<u8> {
    let (long, short) = (|x: f64| x.to_le_bytes().to_vec(), |x: f32| x.to_le_bytes().to_vec());
    let features = b"\x02\x01c\x04\x01\x00\x02\x01a\x01b\x00\x01x\x00\x00\x00".to_vec();
    let objective = [b"\x0a\x03own\x00\x00\x01".to_vec(), long(100.0)].concat();
    let encodings = [vec![1, 0, 2], short(1.0), short(f32::NAN)].concat();
    let at_most = [vec![1, 0], long(0.5), vec![0, 2, 4], short(1.0)].concat();
    let apart = [vec![0, 1, 1, 1, 1, 1, 3], short(1.0)].concat();
    let encoded = [vec![0, 2, 0], long(2.0), vec![0, 5, 7], short(1.0)].concat();
    let leaves = [1.0, 2.0, 3.0, 4.0].map(|value| [long(value), long(1.0)].concat()).concat();
    let summary = b"\x00\x00\x00\x00\x02{}\x00\x00\x00".to_vec();
    [features, objective, encodings, vec![1, 3], at_most, apart, encoded, vec![4], leaves, summary].concat()
}

#[test]
fn version_one_reads_as_specified() {
    let model = Model::from_bytes(&sealed(1, &body())).unwrap();
    let features =
        [texts("c", [Some("a"), Some("b"), Some("a"), Some("b"), None]), numbers("x", [0.5, 0.0, 1.0, 1.0, f64::NAN])];
    assert_eq!(predict(&model, &features, &Options::new()), [101.0, 102.0, 103.0, 104.0, 104.0]);
    assert_eq!(model.to_string(), "gbm model: own, 1 round, 2 features");
}

#[test]
fn damage_and_newer_versions_are_errors() {
    let whole = sealed(1, &body());
    for place in 0..whole.len() {
        let mut flipped = whole.clone();
        flipped[place] ^= 4;
        for damaged in [&flipped[..], &whole[..place]] {
            assert_eq!(Model::from_bytes(damaged).unwrap_err().kind(), ErrorKind::Model);
        }
    }
    assert!(Model::from_bytes(&sealed(3, &body())).unwrap_err().to_string().contains("version 3"));
}

/// The sections of a model of no features and three constant trees, of which the first two are a round.
fn sections() -> Vec<(&'static str, bool, Vec<u8>)> {
    let tree = |value: f64| [&[0, 1][..], &value.to_le_bytes(), &1_f64.to_le_bytes()].concat();
    vec![
        ("features", true, vec![0]),
        (
            "outputs",
            true,
            [&b"\x05huber\x00\x01"[..], &2_f64.to_le_bytes(), &[0, 0, 1], &100_f64.to_le_bytes()].concat(),
        ),
        ("trees", true, [vec![0, 3], tree(1.0), tree(2.0), tree(4.0)].concat()),
        ("forest", true, vec![1, 2, 0]),
        ("summary", true, b"\x00\x00\x00\x00\x02{}\x00\x00".to_vec()),
    ]
}

fn version_two(sections: &[(&str, bool, Vec<u8>)]) -> Vec<u8> {
    let mut body = vec![sections.len() as u8];
    for (tag, required, content) in sections {
        body.extend(
            [&[tag.len() as u8], tag.as_bytes(), &[u8::from(*required), content.len() as u8], content].concat(),
        );
    }
    sealed(2, &body)
}

#[test]
fn version_two_reads_and_writes_as_specified() {
    let bytes = version_two(&sections());
    let model = Model::from_bytes(&bytes).unwrap();
    let after = |rounds| predict(&model, &[numbers("x", [0.0])], &Options::new().with("n_trees", rounds))[0];
    assert_eq!([0, 1, 2, 3].map(after), [100.0, 103.0, 107.0, 107.0]);
    assert_eq!(model.to_string(), "gbm model: huber, 2 rounds, 0 features");
    assert_eq!(model.to_bytes(), bytes);
}

#[test]
fn an_unknown_section_is_skipped_unless_it_is_required() {
    let with = |section| Model::from_bytes(&version_two(&[sections(), vec![section]].concat()));
    assert_eq!(with(("later", false, vec![9, 9])).unwrap().to_bytes(), version_two(&sections()));
    let message = with(("later", true, vec![])).unwrap_err().to_string();
    assert!(message.contains("section 'later'") && message.contains("Upgrade"), "{message}");
    assert!(with(("forest", true, vec![0, 0])).unwrap_err().to_string().contains("twice"));
    assert!(Model::from_bytes(&version_two(&sections()[1..])).unwrap_err().to_string().contains("'features'"));
}

#[test]
fn a_version_one_model_is_the_same_once_stored_again() {
    let first = Model::from_bytes(&sealed(1, &body())).unwrap();
    let second = Model::from_bytes(&first.to_bytes()).unwrap();
    assert_eq!(format!("{:?}", first.inner.data), format!("{:?}", second.inner.data));
}

#[test]
fn the_distributions_read_as_specified() {
    let edges = [&0_f64.to_le_bytes()[..], &9_f64.to_le_bytes(), &[1], &4_f64.to_le_bytes()].concat();
    let with = |counts: &[u8]| {
        let mut sections = sections();
        sections[0].2 = b"\x01\x01x\x00\x00\x00".to_vec();
        sections.push(("distributions", false, [&[1, 100, 20, 0], &edges[..], counts].concat()));
        version_two(&sections)
    };
    let model = Model::from_bytes(&with(&[2, 30, 50])).unwrap();
    let buckets = Buckets::Numbers { range: [0.0, 9.0], edges: vec![4.0] };
    assert_eq!(
        model.inner.data.summary.distributions,
        [Distribution { rows: 100, missing: 20, buckets, counts: vec![30, 50] }]
    );
    assert_eq!(model.to_bytes(), with(&[2, 30, 50]));
    assert!(Model::from_bytes(&with(&[1, 80])).unwrap_err().to_string().contains("remembers"));
}
