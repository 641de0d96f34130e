//! Parses `CREATE MODEL`, `ALTER MODEL`, `DROP MODEL` and `SHOW MODELS`.

use datafusion::common::plan_err;
use datafusion::error::Result;
use datafusion::sql::planner::IdentNormalizer;
use datafusion::sql::sqlparser::ast::{self, SelectItem, SetExpr};
use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::parser::Parser;
use datafusion::sql::sqlparser::tokenizer::Token;

use super::syntax_tree::query_template;

/// What a statement does to a named model.
#[derive(Clone)]
pub struct ModelChange {
    pub name: String,
    pub action: ModelAction,
}

#[derive(Clone, Copy)]
pub enum ModelAction {
    /// The statement's query gives the model.
    Create {
        or_replace: bool,
        if_not_exists: bool,
    },
    /// The statement's query gives the number of a version.
    SetVersion,
    Drop {
        if_exists: bool,
    },
}

pub(super) struct ModelStatement {
    pub query: Box<ast::Query>,
    pub change: Option<ModelChange>,
}

/// Parses the next statement if it is about named models. Otherwise it consumes nothing.
pub(super) fn parse_model_statement(parser: &mut Parser) -> Result<Option<ModelStatement>> {
    let or_replace = take_words(parser, &["CREATE", "OR", "REPLACE", "MODEL"]);
    let (name, action, query);
    if or_replace || take_words(parser, &["CREATE", "MODEL"]) {
        let if_not_exists = !or_replace && take_words(parser, &["IF", "NOT", "EXISTS"]);
        (name, action) = (parse_name(parser)?, ModelAction::Create { or_replace, if_not_exists });
        if !parser.parse_keyword(Keyword::AS) {
            return plan_err!(
                "write CREATE MODEL {name} AS SELECT gbm_train(target, t.*) FROM t. Options go in gbm_train"
            );
        }
        query = parser.parse_query()?;
    } else if take_words(parser, &["ALTER", "MODEL"]) {
        (name, action) = (parse_name(parser)?, ModelAction::SetVersion);
        if !take_words(parser, &["SET", "VERSION"]) {
            return plan_err!("write ALTER MODEL {name} SET VERSION 2");
        }
        _ = parser.consume_token(&Token::Eq) || parser.parse_keyword(Keyword::TO);
        query = select_value(parser.parse_expr()?);
    } else if take_words(parser, &["DROP", "MODEL"]) {
        action = ModelAction::Drop { if_exists: take_words(parser, &["IF", "EXISTS"]) };
        (name, query) = (parse_name(parser)?, query_template("SELECT NULL"));
    } else {
        let is_show = take_words(parser, &["SHOW", "MODELS"]);
        return Ok(
            is_show.then(|| ModelStatement { query: query_template("SELECT * FROM gbm_models()"), change: None })
        );
    }
    Ok(Some(ModelStatement { query, change: Some(ModelChange { name, action }) }))
}

/// Consumes some words if they all come next, and returns whether they did. Not all of them are keywords to the parser.
fn take_words(parser: &mut Parser, words: &[&str]) -> bool {
    let is_next = |(offset, expected): (usize, &&str)| match &parser.peek_nth_token_ref(offset).token {
        Token::Word(word) => word.quote_style.is_none() && word.value.eq_ignore_ascii_case(expected),
        _ => false,
    };
    let are_next = words.iter().enumerate().all(is_next);
    words.iter().filter(|_| are_next).for_each(|_| parser.advance_token());
    are_next
}

fn parse_name(parser: &mut Parser) -> Result<String> {
    let name = IdentNormalizer::new(true).normalize(parser.parse_identifier()?);
    if parser.peek_token_ref().token == Token::Period {
        return plan_err!("a model is in no schema, so its name has one part");
    }
    if name.is_empty() || name.contains('@') {
        return plan_err!("a model's name cannot be empty or have an @, which marks a version");
    }
    Ok(name)
}

fn select_value(value: ast::Expr) -> Box<ast::Query> {
    let mut query = query_template("SELECT NULL");
    if let SetExpr::Select(select) = query.body.as_mut() {
        select.projection = vec![SelectItem::UnnamedExpr(value)];
    }
    query
}
