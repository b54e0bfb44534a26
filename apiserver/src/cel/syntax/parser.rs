//! Recursive descent over the tokens. Macros are recognised here.

use std::iter::Peekable;
use std::sync::Arc;
use std::vec::IntoIter;

use super::lexer::{self, Class, Token};
use super::{Access, Call, Entry, Expr, Fold, Kind, Loop, MAX_CHARACTERS, MAX_HEIGHT, Mistake, RESERVED};
use crate::cel::Value;
use crate::cel::check::signatures;

type Parsed<T = Expr> = Result<T, Mistake>;

pub fn parse(source: &str) -> Parsed {
    let size = source.chars().count();
    if size > MAX_CHARACTERS {
        let why = format!("expression code point size exceeds limit: size: {size}, limit {MAX_CHARACTERS}");
        return Err(Mistake::new(0, why));
    }
    let mut parser = Parser { tokens: lexer::tokens(source)?.into_iter().peekable(), end: source.len(), depth: 0 };
    let tree = parser.expression()?;
    if parser.peek().is_empty() { Ok(tree) } else { Err(parser.unexpected("<EOF>")) }
}

struct Parser<'a> {
    tokens: Peekable<IntoIter<Token<'a>>>,
    end: usize,
    depth: usize,
}

/// How tightly an operator binds.
fn precedence(symbol: &str) -> Option<u8> {
    match symbol {
        "||" => Some(1),
        "&&" => Some(2),
        "==" | "!=" | "<" | "<=" | ">" | ">=" | "in" => Some(3),
        "+" | "-" => Some(4),
        "*" | "/" | "%" => Some(5),
        _ => None,
    }
}

fn call(name: &str, is_method: bool, arguments: Vec<Expr>, offset: usize) -> Parsed {
    Expr::new(Kind::Call(Call { name: name.to_owned(), is_method, arguments }), offset)
}

impl<'a> Parser<'a> {
    fn peek(&mut self) -> &'a str {
        self.tokens.peek().map_or("", |token| token.text)
    }

    fn offset(&mut self) -> usize {
        self.tokens.peek().map_or(self.end, |token| token.offset)
    }

    fn take(&mut self, symbol: &str) -> bool {
        self.tokens.next_if(|token| token.text == symbol).is_some()
    }

    fn expect(&mut self, symbol: &str) -> Parsed<()> {
        if self.take(symbol) { Ok(()) } else { Err(self.unexpected(&format!("'{symbol}'"))) }
    }

    fn unexpected(&mut self, wanted: &str) -> Mistake {
        let found = Some(self.peek()).filter(|text| !text.is_empty()).unwrap_or("<EOF>");
        Mistake::new(self.offset(), format!("Syntax error: mismatched input '{found}' expecting {wanted}"))
    }

    fn word(&mut self) -> Parsed<&'a str> {
        let word = self.tokens.next_if(|token| matches!(token.class, Class::Word));
        word.map(|token| token.text).ok_or_else(|| self.unexpected("IDENTIFIER"))
    }

    fn nested(&mut self, parse: impl FnOnce(&mut Self) -> Parsed) -> Parsed {
        if self.depth >= MAX_HEIGHT {
            return Err(Mistake::too_deep(self.offset()));
        }
        self.depth += 1;
        let parsed = parse(self);
        self.depth -= 1;
        parsed
    }

    fn expression(&mut self) -> Parsed {
        self.nested(|parser| {
            let (condition, offset) = (parser.binary(1)?, parser.offset());
            if parser.take("?") { parser.branches(condition, offset) } else { Ok(condition) }
        })
    }

    fn branches(&mut self, condition: Expr, offset: usize) -> Parsed {
        let then = self.binary(1)?;
        self.expect(":")?;
        Expr::new(Kind::Conditional(Box::new([condition, then, self.expression()?])), offset)
    }

    fn binary(&mut self, weakest: u8) -> Parsed {
        let mut left = self.unary()?;
        while let Some(level) = precedence(self.peek()).filter(|level| *level >= weakest) {
            left = self.nested(|parser| parser.operation(left, level))?;
        }
        Ok(left)
    }

    fn operation(&mut self, left: Expr, level: u8) -> Parsed {
        let (symbol, offset, mut operands) = (self.peek(), self.offset(), vec![left]);
        let is_chain = matches!(symbol, "||" | "&&");
        while (is_chain || operands.len() < 2) && self.take(symbol) {
            operands.push(self.binary(level + 1)?);
        }
        match symbol {
            _ if is_chain => Expr::new(Kind::Logic(symbol == "||", operands), offset),
            "in" => call("@in", false, operands, offset),
            _ => call(&format!("_{symbol}_"), false, operands, offset),
        }
    }

    fn unary(&mut self) -> Parsed {
        let (symbol, offset) = (self.peek(), self.offset());
        let is_prefixed = self.take("!") || self.take("-");
        let is_number = matches!(self.tokens.peek(), Some(Token { class: Class::Integer(_), .. }));
        if is_prefixed && !(symbol == "-" && is_number) {
            return call(&format!("{symbol}_"), false, vec![self.nested(Self::unary)?], offset);
        }
        let mut operand = self.primary(is_prefixed)?;
        while matches!(self.peek(), "." | "[" | "{") {
            operand = self.suffix(operand)?;
        }
        Ok(operand)
    }

    fn suffix(&mut self, operand: Expr) -> Parsed {
        let offset = self.offset();
        if self.take(".") {
            return self.member(operand, offset);
        }
        if self.take("[") {
            let name = if self.take("?") { "_[?_]" } else { "_[_]" };
            let index = self.expression()?;
            self.expect("]")?;
            return call(name, false, vec![operand, index], offset);
        }
        let type_name = operand.dotted_name().ok_or_else(|| self.unexpected("an operator"))?;
        self.expect("{")?;
        self.map(Some(type_name), offset)
    }

    fn member(&mut self, operand: Expr, offset: usize) -> Parsed {
        let access = if self.take("?") { Access::Optional } else { Access::Plain };
        let (name, opening) = (self.word()?, self.offset());
        if access == Access::Plain && self.take("(") {
            return method(operand, name, self.until(")", Self::expression)?, opening);
        }
        // The only names with dots that are neither fields nor functions.
        let constant = match (name, operand.height) {
            ("Duration", 2) => Some("google.protobuf.Duration"),
            ("Timestamp", 2) => Some("google.protobuf.Timestamp"),
            _ => None,
        };
        match constant.filter(|_| operand.dotted_name().is_some_and(|it| it == "google.protobuf")) {
            Some(name) => Expr::new(Kind::Literal(Value::Type(name)), offset),
            None => Expr::new(Kind::Select(Box::new(operand), name.into(), access), offset),
        }
    }

    fn primary(&mut self, is_negative: bool) -> Parsed {
        let offset = self.offset();
        if self.take("(") {
            let inner = self.expression()?;
            return self.expect(")").map(|()| inner);
        } else if self.take("[") {
            return self.list(offset);
        } else if self.take("{") {
            return self.map(None, offset);
        }
        let token = self.tokens.next_if(|token| !matches!(token.class, Class::Symbol));
        let token = token.ok_or_else(|| self.unexpected("an expression"))?;
        match token.class {
            Class::Literal(value) => Expr::new(Kind::Literal(value), offset),
            Class::Integer(digits) => {
                let number = i64::try_from(i128::from(digits) * if is_negative { -1 } else { 1 });
                let number = number.map_err(|_| Mistake::new(offset, "invalid int literal"))?;
                Expr::new(Kind::Literal(Value::Int(number)), offset)
            }
            _ => self.named(token.text, offset),
        }
    }

    fn named(&mut self, name: &str, offset: usize) -> Parsed {
        let opening = self.offset();
        if RESERVED.contains(&name) {
            return Err(Mistake::new(offset, format!("reserved identifier: {name}")));
        } else if !self.take("(") {
            return Expr::new(Kind::Name(name.into()), offset);
        }
        let mut arguments = self.until(")", Self::expression)?;
        let is_test = name == "has" && arguments.len() == 1;
        match arguments.pop_if(|_| is_test) {
            Some(Expr { kind: Kind::Select(operand, field, Access::Plain), .. }) => {
                Expr::new(Kind::Select(operand, field, Access::Test), opening)
            }
            Some(other) => Err(Mistake::new(other.offset, "invalid argument to has() macro")),
            None => call(name, false, arguments, opening),
        }
    }

    fn list(&mut self, offset: usize) -> Parsed {
        let item = |parser: &mut Self| Ok(Entry { is_optional: parser.take("?"), value: parser.expression()? });
        Expr::new(Kind::List(self.until("]", item)?), offset)
    }

    fn map(&mut self, type_name: Option<String>, offset: usize) -> Parsed {
        let entries = self.until("}", |parser| {
            let (is_optional, offset) = (parser.take("?"), parser.offset());
            let key = match type_name {
                Some(_) => Expr::new(Kind::Literal(parser.word()?.into()), offset)?,
                None => parser.expression()?,
            };
            parser.expect(":")?;
            Ok((key, Entry { value: parser.expression()?, is_optional }))
        })?;
        Expr::new(Kind::Map(type_name, entries), offset)
    }

    /// Items with commas between them, and the closing bracket.
    fn until<T>(&mut self, closing: &str, item: impl Fn(&mut Self) -> Parsed<T>) -> Parsed<Vec<T>> {
        let mut items = Vec::new();
        while !self.take(closing) {
            items.push(item(self)?);
            if !self.take(",") {
                return self.expect(closing).map(|()| items);
            }
        }
        Ok(items)
    }
}

/// `target.name(arguments)`, which may also be a macro, or a function with a dot in its name.
fn method(target: Expr, name: &str, mut arguments: Vec<Expr>, offset: usize) -> Parsed {
    if let Kind::Name(prefix) = &target.kind {
        let qualified = format!("{prefix}.{name}");
        if !signatures::of(&qualified).is_empty() {
            return call(&qualified, false, arguments, offset);
        }
    }
    let (fold, name_count) = match (name, arguments.len()) {
        ("all", count @ (2 | 3)) => (Fold::All, count - 1),
        ("exists", count @ (2 | 3)) => (Fold::Exists, count - 1),
        ("exists_one" | "existsOne", count @ (2 | 3)) => (Fold::ExistsOne, count - 1),
        ("filter", 2) => (Fold::Filter, 1),
        ("map", 2 | 3) => (Fold::List, 1),
        ("transformList", 3 | 4) => (Fold::List, 2),
        ("transformMap", 3 | 4) => (Fold::Map, 2),
        ("transformMapEntry", 3 | 4) => (Fold::MapEntries, 2),
        ("sortBy", 2) => (Fold::SortBy, 1),
        ("optMap", 2) => (Fold::OptMap, 1),
        ("optFlatMap", 2) => (Fold::OptFlatMap, 1),
        _ => {
            arguments.insert(0, target);
            return call(name, true, arguments, offset);
        }
    };
    let names = arguments.drain(..name_count).map(|argument| match argument.kind {
        Kind::Name(name) => Ok(name),
        _ => Err(Mistake::new(argument.offset, "argument must be a simple name")),
    });
    let names = names.collect::<Parsed<Vec<Arc<str>>>>()?;
    let body = arguments.pop().ok_or_else(|| Mistake::new(offset, "a macro needs a body"))?;
    Expr::new(Kind::Loop(Box::new(Loop { fold, range: target, names, filter: arguments.pop(), body })), offset)
}
