//! Tests that read whole statements. They all have the same three lines.

use std::io::{Cursor, Write};

use clap::Parser;
use proptest::prelude::*;
use zip::ZipWriter;
use zip::write::SimpleFileOptions;

use super::*;

const LINES: &str = "2025-03-13 1200.5, 2025-03-14 -300, 2025-03-14 -0.5";

const CSV: &str = "Date,Description,Amount,Balance
2025-03-13,Sale,1200.50,1300.50
2025-03-14,Rent,-300,1000.50
2025-03-14,Fee,-0.50,1000
";

const OFX: &str = "OFXHEADER:100\r\nENCODING:USASCII\r\nCHARSET:1252\r\n\r\n<OFX><BANKMSGSRSV1><STMTTRNRS><STMTRS>
<CURDEF>BRL<BANKACCTFROM><ACCTID>42</BANKACCTFROM><BANKTRANLIST><DTEND>20250331
<STMTTRN><DTPOSTED>20250313230000[-3:BRT]<TRNAMT>1200,50<FITID>f1<CHECKNUM>000<MEMO>Sale & more</STMTTRN>
<STMTTRN><DTPOSTED>20250314<TRNAMT>-300.00<FITID>f2<CHECKNUM>77<NAME>Rent<BANKACCTTO><ACCTID>9</BANKACCTTO></STMTTRN>
<STMTTRN><DTPOSTED>20250314<TRNAMT>1000.50<MEMO>Saldo do dia</STMTTRN><STMTTRN><DTPOSTED>20250314<TRNAMT>.</STMTTRN>
<STMTTRN><DTPOSTED>20250314</DTPOSTED><TRNAMT>-.5</TRNAMT><MEMO>A &lt; B</MEMO></STMTTRN></BANKTRANLIST>
<LEDGERBAL><BALAMT>1000<DTASOF>20250331</LEDGERBAL><AVAILBAL><BALAMT>7<DTASOF>20250401</AVAILBAL>
</STMTRS></STMTTRNRS></BANKMSGSRSV1></OFX>";

#[derive(Parser)]
struct Flags {
    #[command(flatten)]
    sheet: SheetOptions,
    #[command(flatten)]
    bank: BankOptions,
}

/// `flags` are separated by `|`.
fn read(flags: &str, file: impl AsRef<[u8]>) -> Result<BankFile, String> {
    let Flags { sheet, bank } = Flags::parse_from(["reconcile"].into_iter().chain(flags.split_terminator('|')));
    let calendar = Calendar { zone: "America/Sao_Paulo".parse().unwrap(), former_zones: Vec::new() };
    let reading = Reading { asset: "BRL", calendar: &calendar, sheet: &sheet, bank: &bank };
    reading.read(file.as_ref()).map_err(|faults| faults.join("\n"))
}

#[track_caller]
fn assert_has_the_lines(file: &BankFile, closing: Option<&str>) {
    let mut lines = file.lines.clone();
    lines.sort_by_key(|line| (line.day, line.amount));
    assert_eq!(Vec::from_iter(lines.iter().map(|line| format!("{} {}", line.day, line.amount))).join(", "), LINES);
    assert_eq!(file.closing, closing.map(|closing| closing.parse().unwrap()));
}

fn camt(closing: &str) -> String {
    let amount = |amount: &str| {
        let side = if amount.starts_with('-') { "DBIT" } else { "CRDT" };
        format!(r#"<c:Amt Ccy="BRL">{}</c:Amt><c:CdtDbtInd>{side}</c:CdtDbtInd>"#, amount.trim_start_matches('-'))
    };
    let balance = |code, figure| {
        let kind = format!("<Tp><CdOrPrtry><Cd>{code}</Cd></CdOrPrtry></Tp>");
        format!("<Bal>{kind}{}<Dt><Dt>2025-03-31</Dt></Dt></Bal>", amount(figure))
    };
    let entry = |day, figure, status| {
        let refs = "<Refs><EndToEndId>E2E-1</EndToEndId></Refs>";
        let details = format!(r#"<NtryDtls><TxDtls>{refs}<Amt Ccy="EUR">1</Amt></TxDtls></NtryDtls>"#);
        format!("<Ntry>{}<Sts>{status}</Sts><BookgDt><Dt>2025-03-{day}</Dt></BookgDt>{details}</Ntry>", amount(figure))
    };
    let parts = [
        balance("OPBD", "100"),
        balance("CLBD", closing),
        balance("CLAV", "7"),
        entry(13, "1200.50", "BOOK"),
        entry(14, "-300", "<Cd>BOOK</Cd>"),
        entry(14, "-0.5", "BOOK"),
        entry(15, "-9", "PDNG"),
    ];
    format!("<?xml version='1.0'?><Document><BkToCstmrStmt><Stmt>{}</Stmt></BkToCstmrStmt></Document>", parts.concat())
}

/// A cell that starts with `#` is a number, and one that starts with `@` is a number formatted as a date.
fn workbook(rows: &[&[&str]]) -> Vec<u8> {
    let cell = |text: &&str| match text.split_at(1) {
        ("#", number) => format!("<c><v>{number}</v></c>"),
        ("@", number) => format!(r#"<c s="1"><v>{number}</v></c>"#),
        _ => format!(r#"<c t="inlineStr"><is><t>{text}</t></is></c>"#),
    };
    let rows =
        String::from_iter(rows.iter().map(|row| format!("<row>{}</row>", String::from_iter(row.iter().map(cell)))));
    let relation = |kind: &str, target: &str| {
        let kind = format!("http://schemas.openxmlformats.org/officeDocument/2006/relationships/{kind}");
        format!(r#"<Relationships><Relationship Id="r" Type="{kind}" Target="{target}"/></Relationships>"#)
    };
    let mut zip = ZipWriter::new(Cursor::new(Vec::new()));
    for (name, content) in [
        ("_rels/.rels", relation("officeDocument", "xl/workbook.xml")),
        ("xl/workbook.xml", r#"<workbook><sheets><sheet name="March" r:id="r"/></sheets></workbook>"#.into()),
        ("xl/_rels/workbook.xml.rels", relation("worksheet", "worksheets/sheet1.xml")),
        (
            "xl/styles.xml",
            r#"<styleSheet><cellXfs><xf numFmtId="0"/><xf numFmtId="14"/></cellXfs></styleSheet>"#.into(),
        ),
        ("xl/worksheets/sheet1.xml", format!("<worksheet><sheetData>{rows}</sheetData></worksheet>")),
    ] {
        zip.start_file(name, SimpleFileOptions::default()).unwrap();
        zip.write_all(content.as_bytes()).unwrap();
    }
    zip.finish().unwrap().into_inner()
}

#[test]
fn tables_are_read_as_banks_lay_them_out() {
    for (flags, closing, file) in [
        ("", Some("1000"), CSV),
        (
            "",
            Some("1000"),
            "Date,Amount,Balance\n2025-03-14,-0.5,1000\n2025-03-14,-300,1000.5\n2025-03-13,1200.5,1300.5",
        ),
        (
            "",
            Some("1000"),
            "Date,Amount,Balance\n2025-03-14,-300,1000.5\n2025-03-14,-0.5,1000\n2025-03-13,1200.5,1300.5",
        ),
        (
            "",
            Some("1000"),
            "Extrato;;;\nConta;42;;\n\nData;Histórico;Débito;Crédito\n12/12/2024;SALDO ANTERIOR;;100,00\n\
             13/03/2025;Venda;;R$ 1.200,50\n14/03/2025;Aluguel;300,00;\n14/03/2025;Tarifa;0,50;-\n\
             ;Sujeito a alteração;;",
        ),
        ("", None, "Date,Debit,Credit\n2025-03-13,0,1200.5\n2025-03-14,-300,0\n2025-03-14,-0.5,0"),
        ("", None, "Date,Amount,D/C\n2025-03-13,1200.5,C\n2025-03-14,300,D\n2025-03-14,0.5,debit"),
        ("", None, "Data;Valor\n13/03/2025;1.200,50 C\n14/03/2025;300,00 D\n14/03/2025;0,50D"),
        (
            "",
            None,
            "Date,Amount,Status\n2025-03-14T01:00Z,1200.5,\n2025-03-14,-300,Posted\n2025-03-14,-.5,\n,9,Pending",
        ),
        ("--map|Fee=separate fee", None, "Date,Amount,Fee\n2025-03-13,1200.5,0\n2025-03-14,-300,0.5"),
        (
            "--negate|--opening-balance|100",
            Some("1000"),
            "Date,Amount\n2025-03-13,-1200.5\n2025-03-14,300\n2025-03-14,.5",
        ),
        ("--skip|total*", None, "Date,Amount\n2025-03-13,1200.5\n2025-03-14,-300\n2025-03-14,-0.5\nTotal:,900"),
        (
            "--no-header|--map|column1=date|--map|column2=amount|--ignore-others|--loose",
            None,
            "2025-03-13;1200.5;x\n2025-03-14;-300;\"Rent\" for May;y\n2025-03-14;-0.5",
        ),
    ] {
        assert_has_the_lines(&read(flags, file).unwrap_or_else(|fault| panic!("{file}: {fault}")), closing);
    }
}

#[test]
fn loose_reading_drops_no_cell() {
    let file = read("--loose", "Date,Amount,Description\n2025-03-13,5,Rent, May,\n2025-03-14,6").unwrap();
    assert_eq!(Vec::from_iter(file.lines.iter().map(|line| &line.description)), ["Rent, May", ""]);
    let fault = read("--loose", "Date,Amount\n2025-03-13,5\n2025-03-14,1,234.50").unwrap_err();
    assert!(fault.starts_with("line 3: the header has 2 cells"), "{fault}");
}

#[test]
fn a_workbook_is_read_by_the_types_of_its_cells() {
    let rows: [&[&str]; _] = [
        &["March"],
        &["Date", "Amount", "Balance"],
        &["@45729", "#1200.5", "#1300.625"],
        &["@45730.5", "#-300", "#1000.6250000000001"],
        &["14/03/2025", "-0,50", "#1000.125"],
    ];
    for flags in ["", "--decimal-mark|comma", "--sheet|march"] {
        assert_has_the_lines(&read(flags, workbook(&rows)).unwrap(), Some("1000.125"));
    }
    assert!(read("--sheet|April", workbook(&rows)).unwrap_err().contains("has the sheets March"));
}

#[test]
fn ofx_is_read_with_and_without_closing_tags() {
    let file = read("", encoding_rs::WINDOWS_1252.encode(&OFX.replace("Rent", "Aluguél")).0).unwrap();
    assert_has_the_lines(&file, Some("1000"));
    let texts =
        file.lines.iter().map(|line| format!("{}|{}|{}", line.reference, line.payment_reference, line.description));
    assert_eq!(Vec::from_iter(texts), ["f1||Sale & more", "f2|77|Aluguél", "||A < B"]);
    assert_eq!((file.bank_account.as_deref(), file.end), (Some("42"), "2025-03-31".parse().ok()));
    // A balance of a later day may stand for lines that the file lacks.
    assert_has_the_lines(&read("", OFX.replace("<DTASOF>20250331", "<DTASOF>20250415")).unwrap(), None);
}

#[test]
fn camt_gives_its_booked_entries() {
    let file = read("", camt("1000")).unwrap();
    assert_has_the_lines(&file, Some("1000"));
    assert_eq!((file.skipped, file.lines[0].payment_reference.as_str()), (1, "E2E-1"));
}

#[test]
fn a_refusal_names_its_cause_or_its_flag() {
    let two_accounts = OFX.replace("</STMTRS>", "</STMTRS><STMTRS><ACCTID>43<DTEND>20250331</STMTRS>");
    for (file, words) in [
        (CSV.replace(",1000\n", ",999\n"), "line 4: the lines do not add up"),
        (camt("999"), "do not add up to the closing balance"),
        (CSV.replace("2025-03-13", "03/04/2025"), "--date-order"),
        (CSV.replace("-300", "-3.000"), "--decimal-mark"),
        (CSV.replace("-300", "#REF!"), "line 3: `amount`"),
        (CSV.replace("Description", "Kind"), "--map 'Kind=description'"),
        (format!("{CSV},Total,900,\n"), "--skip 'Total'"),
        (CSV.replace("Date,Description,Amount,Balance\n", ""), "--no-header"),
        (CSV.replace("2025-03-13", "0025-03-13"), "the date 0025-03-13"),
        (OFX.replace("BRL", "USD"), "is in USD"),
        (OFX.replace("</OFX>", ""), "cut off"),
        (OFX.replace("Sale & more", "<3 you"), "is damaged"),
        (two_accounts.clone(), "42 and 43. Say which to read with --bank-account"),
        ("<html><body>Sign in</body></html>".into(), "neither OFX nor a camt.053"),
    ] {
        let fault = read("", &file).expect_err(&file);
        assert!(fault.contains(words), "{words}: {fault}");
    }
    assert_has_the_lines(&read("--bank-account|42", two_accounts).unwrap(), Some("1000"));
}

proptest! {
    #![proptest_config(crate::testing::seeded())]

    #[test]
    fn a_damaged_file_is_refused_or_adds_up(
        format in 0..4usize,
        edits in prop::collection::vec((any::<prop::sample::Index>(), 0..9usize, "[<>/&;,\"\n0-9é-]{0,3}"), 1..4),
    ) {
        let rows: [&[&str]; _] = [&["Date", "Amount"], &["@45729", "#1"]];
        let mut bytes = [CSV.into(), OFX.into(), camt("1000").into_bytes(), workbook(&rows)][format].clone();
        for (place, removed, inserted) in edits {
            let start = place.index(bytes.len());
            bytes.splice(start..bytes.len().min(start + removed), inserted.into_bytes());
        }
        if let Ok(file) = read("", bytes) {
            prop_assert!(file.check_sum().is_ok() && file.lines.is_sorted_by_key(|line| line.day));
        }
    }
}
