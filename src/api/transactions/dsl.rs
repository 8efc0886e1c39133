//! Midaz's transaction language. A file becomes the JSON body that says the same, and is then treated like one.

use poem::web::Multipart;
use poem::{FromRequest, Request, RequestBody};
use poem_openapi::registry::{MetaMediaType, MetaRequest, MetaSchema, MetaSchemaRef};
use poem_openapi::{ApiExtractor, ApiExtractorType, ExtractParamOptions};
use serde_json::{Map, Value, json};
use winnow::ascii::{digit1, multispace0};
use winnow::combinator::{alt, cut_err, delimited, opt, preceded, repeat, separated_pair, terminated};
use winnow::error::{ContextError, ErrMode};
use winnow::token::{take_till, take_while};
use winnow::{ModalResult, Parser};

use crate::error::{Code, Result};
use crate::http::body::{self, BODY_BYTES_MAX};
use crate::memory::usage;

/// The memory to reserve for each byte of a script. A leg of only 25 bytes becomes two JSON objects.
const TREE_BYTES_PER_BYTE: usize = 64;

/// A script that has been translated into the JSON body of a transaction.
pub struct Script(pub Value);

impl<'a> ApiExtractor<'a> for Script {
    const TYPES: &'static [ApiExtractorType] = &[ApiExtractorType::RequestObject];
    type ParamType = ();
    type ParamRawType = ();

    fn request_meta() -> Option<MetaRequest> {
        let inline = |schema| MetaSchemaRef::Inline(Box::new(schema));
        let properties = vec![("dsl", inline(MetaSchema::new_with_format("string", "binary")))];
        let schema = inline(MetaSchema { properties, required: vec!["dsl"], ..MetaSchema::new("object") });
        let content = vec![MetaMediaType { content_type: "multipart/form-data", schema }];
        Some(MetaRequest { description: Some("A file whose name has `.gold` in it."), content, required: true })
    }

    async fn from_request(
        request: &'a Request,
        body: &mut RequestBody,
        _: ExtractParamOptions<()>,
    ) -> poem::Result<Self> {
        let bytes = body::bytes(request, body, BODY_BYTES_MAX).await?;
        usage::reserve(TREE_BYTES_PER_BYTE * bytes.len()).await?;
        // Midaz's Go SDK sends the bare text.
        let file = if bytes.trim_ascii_start().starts_with(b"(") { Some(bytes) } else { upload(request, bytes).await };
        let file =
            file.ok_or_else(|| Code::InvalidScript.field("dsl", "must be an uploaded file named like `pay.gold`"))?;
        let text = String::from_utf8(file).map_err(|_| Code::InvalidScript.field("dsl", "must be UTF-8 text"))?;
        Ok(Self(parse(text.trim_start_matches('\u{feff}'))?))
    }
}

/// Returns the `.gold` file in the `dsl` field of a multipart form.
async fn upload(request: &Request, bytes: Vec<u8>) -> Option<Vec<u8>> {
    let mut form = <Multipart as FromRequest>::from_request(request, &mut RequestBody::new(bytes.into())).await.ok()?;
    loop {
        let field = form.next_field().await.ok()??;
        if field.name() == Some("dsl") && field.file_name()?.contains(".gold") {
            return field.bytes().await.ok();
        }
    }
}

fn parse(text: &str) -> Result<Value> {
    if text.trim().is_empty() {
        return Err(Code::EmptyScript.field("dsl", "is empty"));
    }
    terminated(transaction, multispace0).parse(text).map_err(|error| {
        let (read, rest) = text.split_at(error.offset());
        let line = read.split('\n').count();
        let rest = rest.trim_start().lines().next().unwrap_or("the end");
        let hint = if rest.starts_with('$') { ": a variable has no value here" } else { "" };
        Code::InvalidScript.field("dsl", format!("cannot be read on line {line}, at `{rest:.30}`{hint}"))
    })
}

fn transaction(input: &mut &str) -> ModalResult<Value> {
    let body = (
        preceded(token("V1"), form("chart-of-accounts-group-name", word)),
        opt(form("description", text)),
        opt(form("code", word)),
        opt(form("pending", word.parse_to::<bool>())),
        opt(metadata),
        form("send", (word, amount, side("source", "from"), side("distribute", "to"))),
    );
    let (chart, description, code, pending, metadata, (asset, value, source, distribute)) =
        form("transaction", preceded(opt("-template"), body)).parse_next(input)?;
    let send = json!({"asset": asset, "value": value, "source": source, "distribute": distribute});
    Ok(json!({
        "chartOfAccountsGroupName": chart, "description": description, "code": code, "pending": pending,
        "metadata": metadata, "send": send,
    }))
}

fn side<'a>(name: &'static str, list: &'static str) -> impl Parser<&'a str, Value, ErrMode<ContextError>> {
    form(name, preceded(opt(token(":remaining")), repeat(1.., form(list, leg))))
        .map(move |legs: Vec<_>| json!({list: legs}))
}

fn leg(input: &mut &str) -> ModalResult<Value> {
    let is_alias = |character: char| is_word(character) || "@:".contains(character);
    let whole = || preceded(multispace0, digit1.parse_to::<i64>());
    let alias = preceded(multispace0, take_while(1.., is_alias)).parse_next(input)?;
    let (size, value) = alt((
        preceded(token(":amount"), cut_err((word, amount)))
            .map(|(asset, value)| ("amount", json!({"asset": asset, "value": value}))),
        preceded(token(":share"), cut_err((whole(), opt(preceded(token(":of"), whole())))))
            .map(|(share, of)| ("share", json!({"percentage": share, "percentageOfPercentage": of}))),
        token(":remaining").map(|_| ("remaining", json!("remaining"))),
    ))
    .parse_next(input)?;
    let rate = form("rate", (word, word, token("->"), word, amount));
    let (_, description, chart, metadata) =
        (opt(rate), opt(form("description", text)), opt(form("chart-of-accounts", word)), opt(metadata))
            .parse_next(input)?;
    Ok(json!({
        "accountAlias": alias, size: value, "description": description, "chartOfAccounts": chart, "metadata": metadata,
    }))
}

fn metadata(input: &mut &str) -> ModalResult<Map<String, Value>> {
    let pair = delimited(token("("), (word, alt((word, text))), token(")"));
    let pairs: Vec<(&str, &str)> = form("metadata", repeat(1.., pair)).parse_next(input)?;
    Ok(pairs.into_iter().map(|(key, value)| (key.into(), value.into())).collect())
}

/// `1250|2` is 12.50.
fn amount(input: &mut &str) -> ModalResult<String> {
    let digits = preceded(multispace0, take_while(1..=100, '0'..='9'));
    let (digits, scale) =
        separated_pair(digits, token("|"), preceded(multispace0, digit1.parse_to::<u8>())).parse_next(input)?;
    let padded = format!("{digits:0>0$}", usize::from(scale) + 1);
    let (whole, fraction) = padded.split_at(padded.len() - usize::from(scale));
    Ok(format!("{whole}.{fraction}"))
}

/// Parses `(name content)`. Once the name has matched, an error is final and no alternative is tried.
fn form<'a, T>(
    name: &'static str,
    content: impl Parser<&'a str, T, ErrMode<ContextError>>,
) -> impl Parser<&'a str, T, ErrMode<ContextError>> {
    preceded((token("("), token(name)), cut_err(terminated(content, token(")"))))
}

fn token<'a>(literal: &'static str) -> impl Parser<&'a str, &'a str, ErrMode<ContextError>> {
    preceded(multispace0, literal)
}

fn word<'a>(input: &mut &'a str) -> ModalResult<&'a str> {
    preceded(multispace0, take_while(1.., is_word)).parse_next(input)
}

fn text<'a>(input: &mut &'a str) -> ModalResult<&'a str> {
    delimited(token("\""), take_till(0.., '"'), '"').parse_next(input)
}

fn is_word(character: char) -> bool {
    character.is_ascii_alphanumeric() || "_/-".contains(character)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::values::Amount;

    fn script(amount: &str) -> String {
        format!(
            "(transaction V1 (chart-of-accounts-group-name FEES) (description \"Aluguel é\") (metadata (flat B2))\n\
             (send USD {amount} (source (from @external/USD :amount USD {amount}))\n\
             (distribute (to fees :share 5 :of 50 (chart-of-accounts C1)) (to bob :remaining))))"
        )
    }

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn the_number_after_the_bar_is_a_scale(units in 0..i64::MAX, scale in 0..=18u32) {
            let body = parse(&script(&format!("{units}|{scale}"))).unwrap();
            let expected = units.to_string().parse::<Amount>().unwrap().fraction(1, 10i64.pow(scale));
            prop_assert_eq!(body["send"]["value"].as_str().unwrap().parse().ok(), expected);
            prop_assert_eq!(&body["send"]["distribute"]["to"][0]["share"]["percentageOfPercentage"], 50);
        }

        #[test]
        fn a_file_that_is_cut_short_is_refused(cut: prop::sample::Index) {
            let whole: Vec<_> = script("10|0").chars().collect();
            let refusal = parse(&String::from_iter(&whole[..cut.index(whole.len())])).unwrap_err();
            prop_assert!([Code::InvalidScript, Code::EmptyScript].contains(&refusal.code));
        }
    }
}
