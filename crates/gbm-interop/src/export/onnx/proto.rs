//! The messages of ONNX's file format, with only the fields that an export writes. The tags are those of `onnx.proto`.

use prost::Message;

#[derive(Message)]
pub(super) struct Model {
    #[prost(int64, tag = 1)]
    pub ir_version: i64,
    #[prost(string, tag = 2)]
    pub producer_name: String,
    #[prost(message, required, tag = 7)]
    pub graph: Graph,
    #[prost(message, repeated, tag = 8)]
    pub opset_import: Vec<OperatorSet>,
    #[prost(message, repeated, tag = 14)]
    pub metadata_props: Vec<Property>,
}

#[derive(Message)]
pub(super) struct OperatorSet {
    #[prost(string, tag = 1)]
    pub domain: String,
    #[prost(int64, tag = 2)]
    pub version: i64,
}

#[derive(Message)]
pub(super) struct Property {
    #[prost(string, tag = 1)]
    pub key: String,
    #[prost(string, tag = 2)]
    pub value: String,
}

#[derive(Message)]
pub(super) struct Graph {
    #[prost(message, repeated, tag = 1)]
    pub node: Vec<Node>,
    #[prost(string, tag = 2)]
    pub name: String,
    #[prost(message, repeated, tag = 5)]
    pub initializer: Vec<Tensor>,
    #[prost(message, repeated, tag = 11)]
    pub input: Vec<ValueInfo>,
    #[prost(message, repeated, tag = 12)]
    pub output: Vec<ValueInfo>,
}

#[derive(Message)]
pub(super) struct Node {
    #[prost(string, repeated, tag = 1)]
    pub input: Vec<String>,
    #[prost(string, repeated, tag = 2)]
    pub output: Vec<String>,
    #[prost(string, tag = 4)]
    pub op_type: String,
    #[prost(message, repeated, tag = 5)]
    pub attribute: Vec<Attribute>,
    #[prost(string, tag = 7)]
    pub domain: String,
}

#[derive(Message)]
pub(super) struct Attribute {
    #[prost(string, tag = 1)]
    name: String,
    #[prost(int64, optional, tag = 3)]
    integer: Option<i64>,
    #[prost(message, optional, tag = 5)]
    tensor: Option<Tensor>,
    #[prost(int64, repeated, tag = 8)]
    ints: Vec<i64>,
    #[prost(string, repeated, tag = 9)]
    strings: Vec<String>,
    /// The number of the kind of value, in `AttributeProto.AttributeType`.
    #[prost(int32, tag = 20)]
    kind: i32,
}

impl Attribute {
    pub fn int(name: &str, value: i64) -> Self {
        Self { name: name.into(), integer: Some(value), kind: 2, ..Self::default() }
    }

    pub fn tensor(name: &str, tensor: Tensor) -> Self {
        Self { name: name.into(), tensor: Some(tensor), kind: 4, ..Self::default() }
    }

    pub fn ints(name: &str, ints: impl IntoIterator<Item = i64>) -> Self {
        Self { name: name.into(), ints: ints.into_iter().collect(), kind: 7, ..Self::default() }
    }

    pub fn strings(name: &str, strings: Vec<String>) -> Self {
        Self { name: name.into(), strings, kind: 8, ..Self::default() }
    }
}

/// The numbers are those of `TensorProto.DataType`.
#[derive(Clone, Copy)]
pub(super) enum DataType {
    Uint8 = 2,
    Int64 = 7,
    String = 8,
    Double = 11,
}

#[derive(Message)]
pub(super) struct Tensor {
    #[prost(int64, repeated, tag = 1)]
    pub dims: Vec<i64>,
    #[prost(int32, tag = 2)]
    pub data_type: i32,
    #[prost(string, tag = 8)]
    pub name: String,
    /// The values in row-major order, little-endian.
    #[prost(bytes = "vec", tag = 9)]
    pub raw_data: Vec<u8>,
}

impl Tensor {
    fn list<const WIDTH: usize>(data_type: DataType, values: impl Iterator<Item = [u8; WIDTH]>) -> Self {
        let raw_data: Vec<u8> = values.flatten().collect();
        Self { dims: vec![(raw_data.len() / WIDTH) as i64], data_type: data_type as i32, name: String::new(), raw_data }
    }

    pub fn doubles(values: impl IntoIterator<Item = f64>) -> Self {
        Self::list(DataType::Double, values.into_iter().map(f64::to_le_bytes))
    }

    pub fn ints(values: impl IntoIterator<Item = i64>) -> Self {
        Self::list(DataType::Int64, values.into_iter().map(i64::to_le_bytes))
    }

    pub fn bytes(values: impl IntoIterator<Item = u8>) -> Self {
        Self::list(DataType::Uint8, values.into_iter().map(u8::to_le_bytes))
    }

    /// Arranges a list as a matrix with this many columns.
    pub fn with_columns(self, n_columns: usize) -> Self {
        Self { dims: vec![self.dims[0] / n_columns as i64, n_columns as i64], ..self }
    }
}

/// The name, the type and the shape of an input or an output.
#[derive(Message)]
pub(super) struct ValueInfo {
    #[prost(string, tag = 1)]
    name: String,
    #[prost(message, required, tag = 2)]
    value_type: ValueType,
}

impl ValueInfo {
    /// Describes a matrix with any number of rows.
    pub fn matrix(name: &str, data_type: DataType, n_columns: usize) -> Self {
        let dim = vec![
            Dimension { size: None, name: Some("N".into()) },
            Dimension { size: Some(n_columns as i64), name: None },
        ];
        let tensor_type = TensorType { elem_type: data_type as i32, shape: Shape { dim } };
        Self { name: name.into(), value_type: ValueType { tensor_type } }
    }
}

#[derive(Message)]
struct ValueType {
    #[prost(message, required, tag = 1)]
    tensor_type: TensorType,
}

#[derive(Message)]
struct TensorType {
    #[prost(int32, tag = 1)]
    elem_type: i32,
    #[prost(message, required, tag = 2)]
    shape: Shape,
}

#[derive(Message)]
struct Shape {
    #[prost(message, repeated, tag = 1)]
    dim: Vec<Dimension>,
}

#[derive(Message)]
struct Dimension {
    #[prost(int64, optional, tag = 1)]
    size: Option<i64>,
    #[prost(string, optional, tag = 2)]
    name: Option<String>,
}
