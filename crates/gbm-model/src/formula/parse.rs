//! Reads a formula's text, and refuses what is not a number made of the target and the prediction.

use gbm_base::error::{listed, shortened, suggestion};
use gbm_base::{Error, Result, ensure, error, limits};
use sqlparser::ast::{
    BinaryOperator, CaseWhen, Expr, Function, FunctionArg, FunctionArgExpr, FunctionArguments, UnaryOperator, Value,
};
use sqlparser::dialect::Dialect;
use sqlparser::keywords::Keyword;
use sqlparser::parser::{Parser, ParserError};
use sqlparser::tokenizer::{Token, TokenWithSpan, Tokenizer};

use super::syntax::{Binary, Id, Node, Syntax, Unary};

const NAMES: [&str; 2] = ["target", "prediction"];
const FUNCTIONS: [&str; 7] = ["abs", "sqrt", "power", "exp", "ln", "greatest", "least"];
const KEYWORDS: [&str; 9] = ["case", "when", "then", "else", "end", "and", "or", "not", "between"];

#[derive(Debug)]
struct Plain;

impl Dialect for Plain {
    fn is_identifier_start(&self, character: char) -> bool {
        character.is_alphabetic() || character == '_'
    }

    fn is_identifier_part(&self, character: char) -> bool {
        character.is_alphanumeric() || character == '_'
    }

    /// Otherwise a keyword that fails is tried again as a name, which takes twice as long for each one around it.
    fn is_reserved_for_identifier(&self, _: Keyword) -> bool {
        true
    }
}

pub(super) fn parse(text: &str) -> Result<Syntax> {
    let (length, limit) = (text.len(), limits::FORMULA_BYTES);
    ensure!(length <= limit, Limit, "option 'loss' has {length} characters, past the limit of {limit}.");
    let tokens = Tokenizer::new(&Plain, text).tokenize_with_location().map_err(|fault| unreadable(fault.into()))?;
    check_tokens(&tokens)?;
    let mut parser = Parser::new(&Plain).with_recursion_limit(limits::FORMULA_DEPTH).with_tokens_with_locations(tokens);
    let expression = parser.parse_expr().map_err(unreadable)?;
    if parser.peek_token().token != Token::EOF {
        parser.expected::<()>("an operator or the end", parser.peek_token()).map_err(unreadable)?;
    }
    let mut reader = Reader::default();
    reader.syntax.root = reader.read(&expression, Kind::Number)?;
    let syntax = reader.syntax;
    ensure!(
        syntax.reads_prediction(syntax.root),
        Option,
        "option 'loss' must use 'prediction', as in abs(prediction - target)."
    );
    Ok(syntax)
}

fn too_deep() -> Error {
    error!(Limit, "option 'loss' nests operations past the limit of {} deep.", limits::FORMULA_DEPTH)
}

fn unreadable(fault: ParserError) -> Error {
    match fault {
        ParserError::RecursionLimitExceeded => too_deep(),
        ParserError::ParserError(text) | ParserError::TokenizerError(text) => {
            error!(Option, "option 'loss' cannot be read. {}.", text.replace("found: EOF", "but it ends"))
        }
    }
}

/// Leaves the parser nothing of SQL but what a formula may hold.
fn check_tokens(tokens: &[TokenWithSpan]) -> Result<()> {
    use Token::*;
    let mut tokens = tokens.iter().filter(|own| !matches!(own.token, Whitespace(_))).peekable();
    while let Some(TokenWithSpan { token, span }) = tokens.next() {
        let (shown, is_called) =
            (shortened(&token.to_string()), tokens.peek().is_some_and(|next| next.token == LParen));
        let (kind, advice) = match token {
            Number(..) | LParen | RParen | Comma | Plus | Minus | Mul | Div | Eq | Neq | Lt | LtEq | Gt | GtEq => {
                continue;
            }
            Word(word) => match word.value.to_lowercase().as_str() {
                word if KEYWORDS.contains(&word) || (NAMES.contains(&word) && !is_called) => continue,
                word if is_called && (FUNCTIONS.contains(&word) || word == "pow") => continue,
                "log" if is_called => ("function", "Did you mean 'ln'?".into()),
                _ if is_called => ("function", format!("There are: {}.", listed(FUNCTIONS))),
                word if NAMES.iter().any(|name| strsim::levenshtein(word, name) <= 2)
                    || NAMES.iter().any(|name| name.starts_with(word)) =>
                {
                    ("name", suggestion(word, NAMES))
                }
                _ => ("name", "A loss sees no column, but only 'target' and 'prediction'.".into()),
            },
            Caret => ("operator", "Write power(x, y).".into()),
            DoubleEq => ("operator", "Write '='.".into()),
            _ => ("symbol", "A loss holds numbers, arithmetic, comparisons, CASE and a few functions.".into()),
        };
        let line = if span.start.line > 1 { format!("line {}, ", span.start.line) } else { String::new() };
        let place = span.start.column;
        return Err(error!(
            Option,
            "option 'loss' has the unknown {kind} '{shown}' at {line}character {place}. {advice}"
        ));
    }
    Ok(())
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Number,
    Condition,
}

#[derive(Default)]
struct Reader {
    syntax: Syntax,
    depth: usize,
}

impl Reader {
    fn read(&mut self, expression: &Expr, wanted: Kind) -> Result<Id> {
        self.depth += 1;
        if self.depth > limits::FORMULA_DEPTH {
            return Err(too_deep());
        }
        let (id, kind) = self.read_any(expression, wanted)?;
        self.depth -= 1;
        let text = shortened(&expression.to_string());
        match (kind, wanted) {
            (Kind::Condition, Kind::Number) => Err(error!(
                Option,
                "in option 'loss', {text} is a condition where a number is needed. Write CASE WHEN ... THEN 1 ELSE 0 END."
            )),
            (Kind::Number, Kind::Condition) => Err(error!(
                Option,
                "in option 'loss', {text} is a number where a condition is needed. Compare it with something."
            )),
            _ => {
                self.syntax.texts.resize(self.syntax.nodes.len(), text);
                Ok(id)
            }
        }
    }

    fn add(&mut self, node: Node) -> Id {
        self.syntax.nodes.push(node);
        self.syntax.nodes.len() - 1
    }

    fn binary(&mut self, op: Binary, a: Id, b: Id) -> Id {
        self.add(Node::Binary(op, a, b))
    }

    fn not(&mut self, condition: Id) -> Id {
        let one = self.add(Node::constant(1.0));
        self.binary(Binary::Subtract, one, condition)
    }

    fn read_any(&mut self, expression: &Expr, wanted: Kind) -> Result<(Id, Kind)> {
        let unusable = || error!(Option, "option 'loss' cannot use {}.", shortened(&expression.to_string()));
        let node = match expression {
            Expr::Nested(inner) => return Ok((self.read(inner, wanted)?, wanted)),
            Expr::Identifier(name) if name.value.eq_ignore_ascii_case("target") => Node::Target,
            Expr::Identifier(name) if name.value.eq_ignore_ascii_case("prediction") => Node::Variable,
            Expr::Value(literal) => {
                let Value::Number(digits, false) = &literal.value else { return Err(unusable()) };
                Node::constant(digits.parse().ok().filter(|number: &f64| number.is_finite()).ok_or_else(unusable)?)
            }
            Expr::UnaryOp { op: UnaryOperator::Plus, expr } => {
                return Ok((self.read(expr, Kind::Number)?, Kind::Number));
            }
            Expr::UnaryOp { op: UnaryOperator::Minus, expr } => {
                Node::Unary(Unary::Negate, self.read(expr, Kind::Number)?)
            }
            Expr::UnaryOp { op: UnaryOperator::Not, expr } => {
                return self.read(expr, Kind::Condition).map(|inner| (self.not(inner), Kind::Condition));
            }
            Expr::BinaryOp { left, op, right } => return self.operation(left, op, right)?.ok_or_else(unusable),
            Expr::Between { expr, negated, low, high } => {
                let [value, low, high] = [expr, low, high].map(|part| self.read(part, Kind::Number));
                let value = value?;
                let (above, below) =
                    (self.binary(Binary::AtMost, low?, value), self.binary(Binary::AtMost, value, high?));
                let inside = self.binary(Binary::Multiply, above, below);
                return Ok((if *negated { self.not(inside) } else { inside }, Kind::Condition));
            }
            Expr::Case { operand, conditions, else_result, .. } => {
                return Ok((self.case(operand.as_deref(), conditions, else_result.as_deref())?, Kind::Number));
            }
            Expr::Function(call) => return Ok((self.call(call)?.ok_or_else(unusable)?, Kind::Number)),
            _ => return Err(unusable()),
        };
        Ok((self.add(node), Kind::Number))
    }

    fn operation(&mut self, left: &Expr, op: &BinaryOperator, right: &Expr) -> Result<Option<(Id, Kind)>> {
        use BinaryOperator::*;
        let operands = if matches!(op, And | Or) { Kind::Condition } else { Kind::Number };
        let (a, b) = (self.read(left, operands)?, self.read(right, operands)?);
        let id = match op {
            Plus => self.binary(Binary::Add, a, b),
            Minus => self.binary(Binary::Subtract, a, b),
            Multiply | And => self.binary(Binary::Multiply, a, b),
            Divide => self.binary(Binary::Divide, a, b),
            Or => self.add(Node::Select(a, a, b)),
            Lt => self.binary(Binary::Less, a, b),
            Gt => self.binary(Binary::Less, b, a),
            LtEq => self.binary(Binary::AtMost, a, b),
            GtEq => self.binary(Binary::AtMost, b, a),
            Eq | NotEq => self.binary(Binary::Equal, a, b),
            _ => return Ok(None),
        };
        let kind = if matches!(op, Plus | Minus | Multiply | Divide) { Kind::Number } else { Kind::Condition };
        Ok(Some((if *op == NotEq { self.not(id) } else { id }, kind)))
    }

    fn case(&mut self, operand: Option<&Expr>, branches: &[CaseWhen], otherwise: Option<&Expr>) -> Result<Id> {
        let otherwise = otherwise.ok_or_else(|| error!(Option, "in option 'loss', every CASE needs an ELSE."))?;
        let operand = operand.map(|operand| self.read(operand, Kind::Number)).transpose()?;
        let mut chosen = self.read(otherwise, Kind::Number)?;
        for CaseWhen { condition, result } in branches.iter().rev() {
            let result = self.read(result, Kind::Number)?;
            let test = self.read(condition, if operand.is_some() { Kind::Number } else { Kind::Condition })?;
            let holds = operand.map_or(test, |operand| self.binary(Binary::Equal, operand, test));
            chosen = self.add(Node::Select(holds, result, chosen));
        }
        Ok(chosen)
    }

    fn call(&mut self, call: &Function) -> Result<Option<Id>> {
        let (FunctionArguments::List(list), FunctionArguments::None) = (&call.args, &call.parameters) else {
            return Ok(None);
        };
        let mut arguments = Vec::new();
        for argument in &list.args {
            let FunctionArg::Unnamed(FunctionArgExpr::Expr(argument)) = argument else { return Ok(None) };
            arguments.push(self.read(argument, Kind::Number)?);
        }
        let name = call.name.to_string().to_lowercase();
        let node = match (name.as_str(), &arguments[..]) {
            ("abs", &[a]) => Node::Unary(Unary::Abs, a),
            ("sqrt", &[a]) => Node::Unary(Unary::Sqrt, a),
            ("exp", &[a]) => Node::Unary(Unary::Exp, a),
            ("ln", &[a]) => Node::Unary(Unary::Ln, a),
            ("power" | "pow", &[a, b]) => Node::Binary(Binary::Power, a, b),
            ("greatest" | "least", &[first, ref others @ ..]) => {
                return Ok(Some(others.iter().fold(first, |best, &other| {
                    let (low, high) = if name == "greatest" { (best, other) } else { (other, best) };
                    let is_better = self.binary(Binary::Less, low, high);
                    self.add(Node::Select(is_better, other, best))
                })));
            }
            (name, _) => {
                let wanted = if name.starts_with("pow") { "two arguments" } else { "one argument" };
                return Err(error!(Option, "in option 'loss', {name} takes {wanted}, but it has {}.", arguments.len()));
            }
        };
        Ok(Some(self.add(node)))
    }
}
