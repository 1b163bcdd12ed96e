//! Walks an XML document, strictly, without ever expanding an entity that the document defines.

use std::borrow::Cow;

use quick_xml::events::{BytesStart, Event};
use quick_xml::{Reader, XmlVersion};

use super::Malformed;

const DEEPEST: usize = 100;

pub enum Node<'a> {
    Open(Element<'a>),
    Text(&'a str),
    Close(&'a str),
}

pub struct Element<'a> {
    pub name: &'a str,
    attributes: Vec<(&'a str, Cow<'a, str>)>,
}

impl Element<'_> {
    /// Empty if it is absent.
    pub fn get(&self, name: &str) -> &str {
        self.attributes.iter().find(|(key, _)| key.eq_ignore_ascii_case(name)).map_or("", |(_, value)| value)
    }
}

pub fn walk(text: &str, mut visit: impl FnMut(Node) -> Result<(), String>) -> Result<(), Malformed> {
    let mut reader = Reader::from_str(text);
    reader.config_mut().expand_empty_elements = true;
    let mut depth = 0;
    loop {
        let offset = reader.buffer_position() as usize;
        let event =
            reader.read_event().map_err(|error| Malformed::at(text, reader.error_position() as usize, error))?;
        let result = match &event {
            Event::Start(_) if depth == DEEPEST => Err(format!("elements are nested more than {DEEPEST} deep")),
            Event::Start(start) => {
                depth += 1;
                element(start).and_then(|element| visit(Node::Open(element)))
            }
            Event::End(end) => {
                depth -= 1;
                visit(Node::Close(end.local_name().into_inner()))
            }
            Event::Text(content) => visit(Node::Text(content)),
            Event::CData(content) => visit(Node::Text(content)),
            Event::GeneralRef(name) => match quick_xml::escape::unescape(&format!("&{};", &**name)) {
                Ok(content) => visit(Node::Text(&content)),
                Err(_) => {
                    Err(format!("the entity &{}; is not one of XML's own, and others are never expanded", &**name))
                }
            },
            Event::Eof if depth > 0 => Err("the report ends in the middle".into()),
            Event::Eof => return Ok(()),
            _ => Ok(()),
        };
        result.map_err(|problem| Malformed::at(text, offset, problem))?;
    }
}

fn element<'a>(start: &'a BytesStart) -> Result<Element<'a>, String> {
    let mut attributes = Vec::new();
    for attribute in start.attributes() {
        let attribute = attribute.map_err(|error| error.to_string())?;
        if attribute.value.contains('<') {
            return Err("an attribute holds a `<`, which has to be written &lt;".into());
        }
        let value = attribute.normalized_value(XmlVersion::Implicit1_0).map_err(|error| error.to_string())?;
        attributes.push((attribute.key.into_inner(), value));
    }
    Ok(Element { name: start.local_name().into_inner(), attributes })
}
