//! Decodes a file's bytes into text.

use encoding_rs::{Encoding, UTF_8};

use crate::import::Fault;

/// Workbooks of Excel and LibreOffice start with these bytes: those of a ZIP archive, or of the older container.
const WORKBOOK_STARTS: [&[u8]; 2] = [b"PK\x03\x04", b"\xd0\xcf\x11\xe0"];

/// Decodes by the byte-order mark, or else by the requested encoding, or else as UTF-8. All line ends become line
/// feeds.
pub fn decode(bytes: &[u8], requested: Option<&'static Encoding>) -> Result<String, Fault> {
    if WORKBOOK_STARTS.iter().any(|start| bytes.starts_with(start)) {
        return Err("This is a workbook. Save its sheet as CSV.".into());
    }
    let (text, encoding, is_malformed) = requested.unwrap_or(UTF_8).decode(bytes);
    let mut text = text.replace("\r\n", "\n");
    if text.contains('\r') {
        text = text.replace('\r', "\n");
    }
    if is_malformed {
        let line = 1 + text.lines().take_while(|line| !line.contains(char::REPLACEMENT_CHARACTER)).count();
        return Err(format!(
            "line {line}: some of it is not {}. Save the file as \"CSV UTF-8\", or name its encoding, \
             as in --encoding windows-1252.",
            encoding.name()
        ));
    }
    if text.chars().take(2).any(|character| character == '\0') {
        return Err("line 1: it is not UTF-8. Name the file's encoding, as in --encoding utf-16le.".into());
    }
    Ok(text)
}
