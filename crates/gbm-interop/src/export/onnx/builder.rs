//! Builds an ONNX graph one node at a time. A value is known by its name.

use std::collections::HashSet;

use gbm_base::{Result, ensure};
use prost::Message;

use super::proto::{Attribute, DataType, Graph, Node, Tensor, ValueInfo};
use crate::export::checks::check_length;

/// The domain of the operators for classical machine learning.
pub(super) const ML_DOMAIN: &str = "ai.onnx.ml";

#[derive(Default)]
pub(super) struct GraphBuilder {
    pub graph: Graph,
    names: HashSet<String>,
    bytes: usize,
}

impl GraphBuilder {
    /// Adds an input with one column. The inputs must come before any node, so that they get the names they ask for.
    pub fn input(&mut self, name: &str, data_type: DataType) -> Result<String> {
        ensure!(!name.is_empty(), Model, "the format 'onnx' cannot express a feature without a name.");
        ensure!(
            self.names.insert(name.into()),
            Model,
            "the format 'onnx' reads the model's {name} from an input named '{name}', but a feature has that name."
        );
        self.graph.input.push(ValueInfo::matrix(name, data_type, 1));
        Ok(name.into())
    }

    /// Makes a value an output. If a feature has its name, it gets an underscore at the end.
    pub fn output(&mut self, name: &str, value: &str, n_columns: usize) {
        let name = self.unused_name(name.into());
        self.graph.output.push(ValueInfo::matrix(&name, DataType::Double, n_columns));
        let node =
            Node { input: vec![value.into()], output: vec![name], op_type: "Identity".into(), ..Node::default() };
        self.graph.node.push(node);
    }

    pub fn constant(&mut self, tensor: Tensor) -> String {
        let name = self.new_name("constant");
        self.bytes += tensor.raw_data.len();
        self.graph.initializer.push(Tensor { name: name.clone(), ..tensor });
        name
    }

    pub fn number(&mut self, number: f64) -> String {
        self.constant(Tensor::doubles([number]))
    }

    /// Adds a node that has no attributes, and returns its output.
    pub fn apply(&mut self, operator: &str, inputs: &[&String]) -> String {
        self.apply_with(operator, inputs, Vec::new())
    }

    /// Adds a node, and returns its first output.
    pub fn apply_with(&mut self, operator: &str, inputs: &[&String], attribute: Vec<Attribute>) -> String {
        let n_outputs = if operator == "TopK" { 2 } else { 1 };
        let output: Vec<String> = (0..n_outputs).map(|_| self.new_name(operator)).collect();
        let domain = if matches!(operator, "LabelEncoder" | "TreeEnsemble") { ML_DOMAIN } else { "" }.into();
        let (input, first_output) = (inputs.iter().map(|&name| name.clone()).collect(), output[0].clone());
        let node = Node { input, output, op_type: operator.into(), attribute, domain };
        self.bytes += node.encoded_len();
        self.graph.node.push(node);
        first_output
    }

    pub fn cast_to_double(&mut self, value: &String) -> String {
        self.apply_with("Cast", &[value], vec![Attribute::int("to", DataType::Double as i64)])
    }

    /// Puts matrices side by side.
    pub fn concat(&mut self, matrices: &[&String]) -> String {
        self.apply_with("Concat", matrices, vec![Attribute::int("axis", 1)])
    }

    pub fn check_size(&self) -> Result<()> {
        check_length(self.bytes)
    }

    fn new_name(&mut self, kind: &str) -> String {
        self.unused_name(format!("{kind}_{}", self.names.len()))
    }

    fn unused_name(&mut self, mut name: String) -> String {
        while !self.names.insert(name.clone()) {
            name.push('_');
        }
        name
    }
}
