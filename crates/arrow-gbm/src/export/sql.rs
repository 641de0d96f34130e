//! One expression in standard SQL that gives what `predict` does, over columns named as the features.
//!
//! Engines limit how deep an expression may nest, so its depth grows only with the logarithms of the
//! numbers of trees and leaves.

use super::check_length;
use crate::Result;
use crate::describe::{codes_apart, time_text};
use crate::error::{ensure, error};
use crate::model::{Child, Feature, Node, Objective, Parts, Split, Test, Tree};
use crate::read::{Categories, Family};

/// The expression for the prediction at `place` among a row's, or for its score if `raw`.
pub(crate) fn sql(parts: &Parts, place: usize, raw: bool) -> Result<String> {
    ensure!(
        !parts.needs_offset || parts.features.iter().all(|feature| !feature.name.eq_ignore_ascii_case("offset")),
        Model,
        "the format 'sql' reads the model's offset from a column named 'offset', but a feature has that name."
    );
    let is_binary = parts.width() > parts.outputs();
    let own = score(parts, if is_binary { 0 } else { place })?;
    let for_place = |own| if is_binary && place == 0 { format!("(0e0 - {own})") } else { own };
    let text = match &parts.objective {
        _ if raw => for_place(own),
        Objective::Hinge if is_binary => format!("CASE WHEN {own} > 0 THEN {place}e0 ELSE {}e0 END", 1 - place),
        Objective::LogLoss if is_binary => format!("(1e0 / (1e0 + EXP(0e0 - {})))", for_place(own)),
        Objective::LogLoss | Objective::Hinge => {
            let (mut terms, mut bytes) = (Vec::new(), own.len());
            for output in 0..parts.outputs() {
                terms.push(format!("EXP({})", score(parts, output)?));
                bytes += terms[output].len();
                check_length(bytes)?;
            }
            format!("(EXP({own}) / {})", sum(&terms))
        }
        objective if objective.has_log_link() => format!("EXP({own})"),
        _ => own,
    };
    ensure!(!text.contains('\0'), Model, "the format 'sql' cannot express a name or category with a NUL character.");
    Ok(text)
}

fn score(parts: &Parts, output: usize) -> Result<String> {
    let (mut terms, mut bytes) = (vec![number(parts.base[output])], 0);
    terms.extend(parts.needs_offset.then(|| "\"offset\"".into()));
    for tree in parts.trees.iter().skip(output).step_by(parts.outputs()) {
        let mut writer = Writer { parts, tree, leaves: leaves_below(tree), text: String::new(), before: bytes };
        writer.node(tree.root())?;
        bytes += writer.text.len();
        terms.push(writer.text);
    }
    Ok(sum(&terms))
}

/// The terms added up, in brackets of at most eight.
fn sum(terms: &[String]) -> String {
    let parts = match terms.len() {
        ..=8 => terms.join("\n + "),
        count => terms.chunks(count.div_ceil(8)).map(sum).collect::<Vec<_>>().join("\n + "),
    };
    format!("({parts})")
}

/// With an exponent, so that no engine reads it as a decimal or an integer.
fn number(value: f64) -> String {
    format!("{:e}", value + 0.0)
}

fn quoted(text: &str, quote: &str) -> String {
    format!("{quote}{}{quote}", text.replace(quote, &quote.repeat(2)))
}

fn literal(feature: &Feature, value: f64) -> Result<String> {
    let text = match feature.family {
        Family::Number => value.is_finite().then(|| number(value)),
        family => time_text(family, value).map(|time| quoted(&time, "'")),
    };
    text.ok_or_else(|| {
        let (name, family) = (&feature.name, feature.family.plural());
        error!(
            Model,
            "the format 'sql' cannot express {value} among the {family} of '{name}'. Train on a finite number."
        )
    })
}

/// The number of leaves below each split.
fn leaves_below(tree: &Tree) -> Vec<usize> {
    let mut leaves = vec![0; tree.splits.len()];
    for (index, split) in tree.splits.iter().enumerate().rev() {
        leaves[index] = leaves_at(split.left, &leaves) + leaves_at(split.right, &leaves);
    }
    leaves
}

fn leaves_at(child: Child, leaves_below: &[usize]) -> usize {
    if let Node::Split(index) = child.node() { leaves_below[index] } else { 1 }
}

struct Writer<'a> {
    parts: &'a Parts,
    tree: &'a Tree,
    leaves: Vec<usize>,
    text: String,
    /// The bytes written for earlier trees.
    before: usize,
}

impl Writer<'_> {
    /// Nests each split's smaller side, and goes on down the larger in the same CASE.
    fn node(&mut self, mut child: Child) -> Result<()> {
        let is_case = matches!(child.node(), Node::Split(_));
        self.text += if is_case { "CASE" } else { "" };
        loop {
            let split = match child.node() {
                Node::Split(index) => &self.tree.splits[index],
                Node::Leaf(index) => {
                    let value = number(self.tree.leaves[index].value);
                    self.text += &if is_case { format!(" ELSE {value} END") } else { value };
                    return Ok(());
                }
            };
            let (missing, apart) =
                if split.missing_left { (split.left, split.right) } else { (split.right, split.left) };
            let test = self.goes_apart(split)?;
            let (test, smaller, larger) = match leaves_at(apart, &self.leaves) <= leaves_at(missing, &self.leaves) {
                true => (test, apart, missing),
                false => (format!("NOT COALESCE({test}, FALSE)"), missing, apart),
            };
            self.text += &format!(" WHEN {test} THEN ");
            check_length(self.before + self.text.len())?;
            self.node(smaller)?;
            child = larger;
        }
    }

    /// A condition that is true where a row goes the way that missing values do not, and else false or NULL.
    fn goes_apart(&self, split: &Split) -> Result<String> {
        let feature = &self.parts.features[split.feature as usize];
        let column = quoted(&feature.name, "\"");
        let value = match feature.family {
            Family::Number if feature.zero_is_missing => format!("NULLIF(CAST({column} AS DOUBLE PRECISION), 0)"),
            Family::Number => format!("CAST({column} AS DOUBLE PRECISION)"),
            Family::Duration => {
                let name = &feature.name;
                return Err(error!(
                    Model,
                    "the format 'sql' cannot express the durations in '{name}'. Train on a number."
                ));
            }
            _ => column,
        };
        let Test::AtMost(at_most) = split.test else {
            let codes = codes_apart(split, self.parts).unwrap_or_default();
            let items: Vec<_> = match &feature.categories {
                _ if codes.is_empty() => return Ok("1 = 0".into()),
                Some(Categories::Text(all)) => codes.iter().map(|&code| quoted(&all[code as usize], "'")).collect(),
                Some(Categories::Numbers(all)) => {
                    codes.iter().map(|&code| literal(feature, all[code as usize])).collect::<Result<_>>()?
                }
                None => vec![],
            };
            return Ok(format!("{value} IN ({})", items.join(", ")));
        };
        let is_number = feature.family == Family::Number;
        Ok(match (split.missing_left, at_most) {
            (true, f64::INFINITY) => "1 = 0".into(),
            // Most engines put NaN above every number, so it would pass a test with `>`. Negated, it is still NaN.
            (false, f64::INFINITY) if is_number => format!("({value} <= 0 OR 0 - {value} < 0)"),
            (false, f64::INFINITY) => format!("{value} IS NOT NULL"),
            (true, f64::NEG_INFINITY) if is_number => format!("0 - {value} <= {}", number(f64::MAX)),
            (false, f64::NEG_INFINITY) if is_number => format!("{value} < {}", number(f64::MIN)),
            (true, _) if is_number => format!("0 - {value} < {}", number(-at_most)),
            (true, _) => format!("{value} > {}", literal(feature, at_most)?),
            (false, _) => format!("{value} <= {}", literal(feature, at_most)?),
        })
    }
}
