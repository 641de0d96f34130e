//! The stored format, against bytes written by hand from its specification.

use super::tables::{numbers, predict, texts};
use crate::{ErrorKind, Model, Options};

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
    let record = b"\x00\x00\x00\x00\x02{}\x00\x00\x00".to_vec();
    [features, objective, encodings, vec![1, 3], at_most, apart, encoded, vec![4], leaves, record].concat()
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
    assert!(Model::from_bytes(&sealed(2, &body())).unwrap_err().to_string().contains("version 2"));
}
