//! The codes and signs that may stand beside an amount of an asset.

use iso_currency::Currency;

/// Signs in common use besides the one that ISO's list gives a currency.
const FURTHER_SIGNS: &[(&[&str], &[&str])] = &[
    (&["BBD", "BND", "DOP", "FJD", "GYD", "HKD", "LRD", "NAD", "SBD", "SGD", "TWD"], &["$"]),
    (&["USD"], &["U$S", "U$"]),
    (&["AUD"], &["A$"]),
    (&["CAD"], &["C$", "Can$"]),
    (&["MXN"], &["Mex$"]),
    (&["UYU"], &["$"]),
    (&["CHF"], &["Fr.", "Fr", "SFr.", "SFr"]),
    (&["DKK", "ISK", "NOK", "SEK"], &["kr."]),
    (&["INR", "LKR", "MUR", "NPR", "PKR"], &["Rs.", "Rs", "₨"]),
    (&["CNY"], &["元", "RMB"]),
    (&["JPY"], &["円"]),
    (&["KRW"], &["원"]),
    (&["BGN"], &["лв"]),
    (&["EGP"], &["E£"]),
    (&["GEL"], &["₾"]),
    (&["GHS"], &["₵"]),
    (&["IDR"], &["Rp."]),
    (&["PEN"], &["S/."]),
    (&["RON"], &["lei"]),
    (&["RUB"], &["руб.", "руб", "р."]),
    (&["TRY"], &["TL"]),
    (&["UAH"], &["грн.", "грн"]),
    (&["BTC"], &["₿"]),
    (&["ETH"], &["Ξ"]),
];
/// Several countries share these, and tell them apart by their own two letters, as in `US$` and `JP¥`.
const SHARED_SIGNS: [char; 3] = ['$', '¥', '£'];
/// The list's placeholder for a currency that has no sign.
const NO_SIGN: &str = "¤";

/// Longest first, so that `US$` is found before `$`.
pub fn for_asset(asset: &str) -> Vec<String> {
    let mut symbols = Vec::new();
    // A digit in a code could not be told from the amount's.
    if !asset.is_empty() && !asset.contains(|character: char| character.is_ascii_digit()) {
        symbols.extend([asset.to_owned(), asset.to_lowercase()]);
    }
    if let Some(sign) =
        Currency::from_code(asset).map(|currency| currency.symbol().symbol).filter(|sign| sign != NO_SIGN)
    {
        if let Some(shared) = SHARED_SIGNS.into_iter().find(|&shared| sign.ends_with(shared)) {
            let country = &asset[..2];
            symbols.extend([format!("{country}{shared}"), format!("{shared}{country}")]);
            symbols.extend([format!("{country} {shared}"), format!("{shared} {country}")]);
        }
        symbols.push(sign);
    }
    for (_, signs) in FURTHER_SIGNS.iter().filter(|(assets, _)| assets.contains(&asset)) {
        symbols.extend(signs.iter().map(|&sign| sign.to_owned()));
    }
    symbols.sort_by_key(|symbol| std::cmp::Reverse(symbol.len()));
    symbols
}
