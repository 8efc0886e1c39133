//! Walks the elements of XML, and of the SGML of OFX 1, in which an element with a value need not be closed.

use std::borrow::Cow;

use encoding_rs::UTF_8;
use quick_xml::Reader;
use quick_xml::escape::resolve_predefined_entity;
use quick_xml::events::Event;

use crate::files::options::EncodingName;
use crate::files::{Fault, text};

/// A file's headers and its root element are within this many bytes of its start.
const START_BYTES: usize = 2048;

pub enum Step<'a> {
    /// The name is without its namespace. Only the attribute `Ccy` is of use.
    Open {
        name: &'a str,
        currency: Option<&'a str>,
    },
    /// The text that follows an opening tag. It is never blank.
    Value {
        name: &'a str,
        text: &'a str,
    },
    Close {
        name: &'a str,
    },
}

/// The start of a file in upper case, to tell what it is.
pub fn start_of(bytes: &[u8]) -> String {
    UTF_8.decode(&bytes[..bytes.len().min(START_BYTES)]).0.trim_start().to_uppercase()
}

/// Decodes by the encoding that was requested, or else by the one that the file names.
pub fn decode(bytes: &[u8], requested: Option<EncodingName>) -> Result<Cow<'_, str>, Fault> {
    let start = start_of(bytes);
    let named_after = |key: &str| {
        let value = start.split_once(key)?.1.trim_start_matches([' ', '"', '\'']);
        let label = value.split(|character: char| !character.is_alphanumeric() && character != '-').next()?;
        // OFX 1 names a code page of Windows by its number, and may leave the `ISO-` off a name.
        ["", "windows-", "iso-"].iter().find_map(|prefix| format!("{prefix}{label}").parse::<EncodingName>().ok())
    };
    // A file that can be read this far without a byte-order mark is not UTF-16, whatever it says.
    let named = ["ENCODING=", "ENCODING:", "CHARSET:"].into_iter().find_map(named_after);
    text::decode(bytes, requested.or(named.map(|name| EncodingName(name.0.output_encoding()))))
}

/// Calls `visit` for each step. A fault gets the number of the line that the walk has come to.
pub fn walk(markup: &str, mut visit: impl FnMut(Step) -> Result<(), Fault>) -> Result<(), Fault> {
    let mut reader = Reader::from_str(markup);
    let config = reader.config_mut();
    config.check_end_names = false;
    config.allow_unmatched_ends = true;
    config.allow_dangling_amp = true;
    config.expand_empty_elements = true;
    steps(&mut reader, &mut visit).map_err(|fault| {
        let line = 1 + markup.bytes().take(reader.buffer_position() as usize).filter(|&byte| byte == b'\n').count();
        format!("line {line}: {fault}")
    })
}

fn steps(reader: &mut Reader<&[u8]>, visit: &mut impl FnMut(Step) -> Result<(), Fault>) -> Result<(), Fault> {
    let malformed = |error: &dyn std::fmt::Display| format!("the file is damaged: {:.200}.", error.to_string());
    // The element that was opened last, unless it has been closed, and its text so far.
    let mut open = String::new();
    let mut text = String::new();
    loop {
        let event = reader.read_event().map_err(|error| malformed(&error))?;
        if matches!(event, Event::Start(_) | Event::End(_) | Event::Eof) {
            if !open.is_empty() && !text.trim().is_empty() {
                visit(Step::Value { name: &open, text: text.trim() })?;
            }
            open.clear();
            text.clear();
        }
        match event {
            Event::Start(tag) => {
                // A `<` in a description would otherwise swallow the tag that follows it.
                if tag.contains('<') {
                    return Err(malformed(&"a `<` is not written as `&lt;`"));
                }
                open += tag.local_name().as_ref();
                let currency = tag.try_get_attribute("Ccy").ok().flatten();
                visit(Step::Open { name: &open, currency: currency.as_ref().map(|currency| currency.value.as_ref()) })?;
            }
            Event::End(tag) => visit(Step::Close { name: tag.local_name().as_ref() })?,
            Event::Text(part) => text += &part,
            Event::CData(part) => text += &part,
            Event::GeneralRef(name) => match (name.resolve_char_ref(), resolve_predefined_entity(&name)) {
                (Ok(Some(character)), _) => text.push(character),
                (_, Some(meant)) => text += meant,
                _ => text.extend(["&", &name, ";"]),
            },
            Event::Eof => return Ok(()),
            _ => {}
        }
    }
}
