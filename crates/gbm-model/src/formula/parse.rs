//! Parses a formula's text into a syntax tree. It refuses any SQL but a numeric expression of `target` and
//! `prediction`.

use gbm_base::error::{quote_list, shorten, suggest_name};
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

/// The smallest SQL dialect that can parse a formula.
#[derive(Debug)]
struct FormulaDialect;

impl Dialect for FormulaDialect {
    fn is_identifier_start(&self, character: char) -> bool {
        character.is_alphabetic() || character == '_'
    }

    fn is_identifier_part(&self, character: char) -> bool {
        character.is_alphanumeric() || character == '_'
    }

    /// Without this, the parser retries a keyword that fails as a name, which doubles its time at each level of
    /// nesting.
    fn is_reserved_for_identifier(&self, _: Keyword) -> bool {
        true
    }
}

pub(super) fn parse(text: &str) -> Result<Syntax> {
    let (length, limit) = (text.len(), limits::FORMULA_BYTES);
    ensure!(length <= limit, Limit, "option 'loss' has {length} characters, past the limit of {limit}.");
    let tokens =
        Tokenizer::new(&FormulaDialect, text).tokenize_with_location().map_err(|cause| unreadable(cause.into()))?;
    check_tokens(&tokens)?;
    let mut parser =
        Parser::new(&FormulaDialect).with_recursion_limit(limits::FORMULA_DEPTH).with_tokens_with_locations(tokens);
    let expression = parser.parse_expr().map_err(unreadable)?;
    if parser.peek_token().token != Token::EOF {
        parser.expected::<()>("an operator or the end", parser.peek_token()).map_err(unreadable)?;
    }
    let mut converter = Converter::default();
    converter.syntax.root = converter.convert(&expression, Type::Number)?;
    let syntax = converter.syntax;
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

fn unreadable(cause: ParserError) -> Error {
    match cause {
        ParserError::RecursionLimitExceeded => too_deep(),
        ParserError::ParserError(text) | ParserError::TokenizerError(text) => {
            error!(Option, "option 'loss' cannot be read. {}.", text.replace("found: EOF", "but it ends"))
        }
    }
}

/// Refuses every token that a formula may not contain, so that the parser never sees the rest of SQL.
fn check_tokens(tokens: &[TokenWithSpan]) -> Result<()> {
    use Token::*;
    let mut tokens = tokens.iter().filter(|spanned| !matches!(spanned.token, Whitespace(_))).peekable();
    while let Some(TokenWithSpan { token, span }) = tokens.next() {
        let shown = shorten(&token.to_string());
        let is_called = tokens.peek().is_some_and(|next| next.token == LParen);
        let (kind, advice) = match token {
            Number(..) | LParen | RParen | Comma | Plus | Minus | Mul | Div | Eq | Neq | Lt | LtEq | Gt | GtEq => {
                continue;
            }
            Word(word) => match word.value.to_lowercase().as_str() {
                word if KEYWORDS.contains(&word) || (NAMES.contains(&word) && !is_called) => continue,
                word if is_called && (FUNCTIONS.contains(&word) || word == "pow") => continue,
                "log" if is_called => ("function", "Did you mean 'ln'?".into()),
                _ if is_called => ("function", format!("There are: {}.", quote_list(FUNCTIONS))),
                word if NAMES.iter().any(|name| strsim::levenshtein(word, name) <= 2)
                    || NAMES.iter().any(|name| name.starts_with(word)) =>
                {
                    ("name", suggest_name(word, NAMES))
                }
                _ => ("name", "A loss sees no column, but only 'target' and 'prediction'.".into()),
            },
            Caret => ("operator", "Write power(x, y).".into()),
            DoubleEq => ("operator", "Write '='.".into()),
            _ => ("symbol", "A loss holds numbers, arithmetic, comparisons, CASE and a few functions.".into()),
        };
        let line = if span.start.line > 1 { format!("line {}, ", span.start.line) } else { String::new() };
        let column = span.start.column;
        return Err(error!(
            Option,
            "option 'loss' has the unknown {kind} '{shown}' at {line}character {column}. {advice}"
        ));
    }
    Ok(())
}

/// The type of an expression's value.
#[derive(Clone, Copy, PartialEq)]
enum Type {
    Number,
    Condition,
}

/// Converts the SQL parser's expressions to nodes.
#[derive(Default)]
struct Converter {
    syntax: Syntax,
    depth: usize,
}

impl Converter {
    /// Adds the nodes of an expression, checks that it has the `expected` type, and returns its root.
    fn convert(&mut self, expression: &Expr, expected: Type) -> Result<Id> {
        self.depth += 1;
        if self.depth > limits::FORMULA_DEPTH {
            return Err(too_deep());
        }
        let (id, actual) = self.convert_unchecked(expression, expected)?;
        self.depth -= 1;
        let text = shorten(&expression.to_string());
        match (actual, expected) {
            (Type::Condition, Type::Number) => Err(error!(
                Option,
                "in option 'loss', {text} is a condition where a number is needed. Write CASE WHEN ... THEN 1 ELSE 0 END."
            )),
            (Type::Number, Type::Condition) => Err(error!(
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

    /// Adds the nodes of an expression, and returns its root and its actual type.
    fn convert_unchecked(&mut self, expression: &Expr, expected: Type) -> Result<(Id, Type)> {
        let unusable = || error!(Option, "option 'loss' cannot use {}.", shorten(&expression.to_string()));
        let node = match expression {
            Expr::Nested(inner) => return Ok((self.convert(inner, expected)?, expected)),
            Expr::Identifier(name) if name.value.eq_ignore_ascii_case("target") => Node::Target,
            Expr::Identifier(name) if name.value.eq_ignore_ascii_case("prediction") => Node::Variable,
            Expr::Value(literal) => {
                let Value::Number(digits, false) = &literal.value else { return Err(unusable()) };
                Node::constant(digits.parse().ok().filter(|number: &f64| number.is_finite()).ok_or_else(unusable)?)
            }
            Expr::UnaryOp { op: UnaryOperator::Plus, expr } => {
                return Ok((self.convert(expr, Type::Number)?, Type::Number));
            }
            Expr::UnaryOp { op: UnaryOperator::Minus, expr } => {
                Node::Unary(Unary::Negate, self.convert(expr, Type::Number)?)
            }
            Expr::UnaryOp { op: UnaryOperator::Not, expr } => {
                return self.convert(expr, Type::Condition).map(|inner| (self.not(inner), Type::Condition));
            }
            Expr::BinaryOp { left, op, right } => return self.operation(left, op, right)?.ok_or_else(unusable),
            Expr::Between { expr, negated, low, high } => {
                let [value, low, high] = [expr, low, high].map(|part| self.convert(part, Type::Number));
                let value = value?;
                let (above, below) =
                    (self.binary(Binary::LessOrEqual, low?, value), self.binary(Binary::LessOrEqual, value, high?));
                let inside = self.binary(Binary::Multiply, above, below);
                return Ok((if *negated { self.not(inside) } else { inside }, Type::Condition));
            }
            Expr::Case { operand, conditions, else_result, .. } => {
                return Ok((self.case(operand.as_deref(), conditions, else_result.as_deref())?, Type::Number));
            }
            Expr::Function(call) => return Ok((self.call(call)?.ok_or_else(unusable)?, Type::Number)),
            _ => return Err(unusable()),
        };
        Ok((self.add(node), Type::Number))
    }

    /// Adds a binary operation. Returns `None` for an operator that formulas do not support.
    fn operation(&mut self, left: &Expr, op: &BinaryOperator, right: &Expr) -> Result<Option<(Id, Type)>> {
        use BinaryOperator::*;
        let operand_type = if matches!(op, And | Or) { Type::Condition } else { Type::Number };
        let (a, b) = (self.convert(left, operand_type)?, self.convert(right, operand_type)?);
        let id = match op {
            Plus => self.binary(Binary::Add, a, b),
            Minus => self.binary(Binary::Subtract, a, b),
            Multiply | And => self.binary(Binary::Multiply, a, b),
            Divide => self.binary(Binary::Divide, a, b),
            Or => self.add(Node::Select(a, a, b)),
            Lt => self.binary(Binary::Less, a, b),
            Gt => self.binary(Binary::Less, b, a),
            LtEq => self.binary(Binary::LessOrEqual, a, b),
            GtEq => self.binary(Binary::LessOrEqual, b, a),
            Eq | NotEq => self.binary(Binary::Equal, a, b),
            _ => return Ok(None),
        };
        let actual = if matches!(op, Plus | Minus | Multiply | Divide) { Type::Number } else { Type::Condition };
        Ok(Some((if *op == NotEq { self.not(id) } else { id }, actual)))
    }

    /// Adds a CASE expression as nested selections, starting from its ELSE.
    fn case(&mut self, operand: Option<&Expr>, branches: &[CaseWhen], otherwise: Option<&Expr>) -> Result<Id> {
        let otherwise = otherwise.ok_or_else(|| error!(Option, "in option 'loss', every CASE needs an ELSE."))?;
        let operand = operand.map(|operand| self.convert(operand, Type::Number)).transpose()?;
        let mut chosen = self.convert(otherwise, Type::Number)?;
        for CaseWhen { condition, result } in branches.iter().rev() {
            let result = self.convert(result, Type::Number)?;
            let when = self.convert(condition, if operand.is_some() { Type::Number } else { Type::Condition })?;
            let holds = operand.map_or(when, |operand| self.binary(Binary::Equal, operand, when));
            chosen = self.add(Node::Select(holds, result, chosen));
        }
        Ok(chosen)
    }

    /// Adds a function call. Returns `None` for a form of call that formulas do not support.
    fn call(&mut self, call: &Function) -> Result<Option<Id>> {
        let (FunctionArguments::List(list), FunctionArguments::None) = (&call.args, &call.parameters) else {
            return Ok(None);
        };
        let mut arguments = Vec::new();
        for argument in &list.args {
            let FunctionArg::Unnamed(FunctionArgExpr::Expr(argument)) = argument else { return Ok(None) };
            arguments.push(self.convert(argument, Type::Number)?);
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
                let expected = if name.starts_with("pow") { "two arguments" } else { "one argument" };
                return Err(error!(
                    Option,
                    "in option 'loss', {name} takes {expected}, but it has {}.",
                    arguments.len()
                ));
            }
        };
        Ok(Some(self.add(node)))
    }
}
