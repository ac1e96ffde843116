// Lays out what sheet.py gathers. Users' text comes only as JSON strings, which are never markup.
#let sheet = json("sheet.json")
#let tones = (good: rgb("#17693a"), bad: rgb("#b3261e"), unsure: rgb("#8a5a00"))
#let faint = luma(90)
#let small(body) = text(8pt, fill: faint, body)

#set document(title: sheet.verdict + ": " + sheet.title)
#set text(9.5pt, font: ("Noto Sans", "Liberation Sans", "Arial", "DejaVu Sans"))
#set block(spacing: 7pt)
#set par(spacing: 7pt)
#set page("a4", margin: (x: 16mm, top: 15mm, bottom: 20mm), footer: context small[
  #sheet.footer #h(1fr) #counter(page).display("1 / 1", both: true)
])
#show heading: set text(11.5pt)
#show heading: set block(above: 15pt, below: 8pt)

// A 16:9 picture, of which `view` is shown. Boxes are left, top, width and height, in shares.
#let picture(name, regions: (), view: (0, 0, 1, 1)) = layout(room => {
  let width = room.width / view.at(2)
  let height = width * 9 / 16
  block(width: room.width, height: height * view.at(3), clip: true, fill: luma(235), {
    if name == none {
      place(center + horizon, small[No picture is kept.])
    } else {
      let at(box, body) = place(
        top + left,
        dx: (box.at(0) - view.at(0)) * width,
        dy: (box.at(1) - view.at(1)) * height,
        block(width: box.at(2) * width, height: box.at(3) * height, body),
      )
      at((0, 0, 1, 1), image(name, width: width, height: height, fit: "stretch"))
      for region in regions {
        for stroke in (3pt + white, 1.6pt + red) {
          at(region, rect(width: 100%, height: 100%, outset: 3pt, stroke: stroke))
        }
      }
    }
  })
})

// A region with some room around it, and wide enough not to be shown taller than a picture.
#let around((left, top, width, height)) = {
  let tall = calc.min(height + 0.02, 1)
  let wide = calc.min(calc.max(width + 0.02, tall, 0.3), 1)
  let from(start, own, shown) = calc.clamp(start + (own - shown) / 2, 0, 1 - shown)
  (from(left, width, wide), from(top, height, tall), wide, tall)
}

#let pair(item) = block(breakable: false, above: 10pt, grid(
  columns: (1fr, 1fr), column-gutter: 8pt, row-gutter: 4pt,
  small[*As aired*], small[*Reference*],
  ..(item.aired, item.reference).map(picture.with(regions: item.regions)),
  grid.cell(colspan: 2, small(item.caption)),
))

// Only the line is sharp in the reference's picture, so no more of that one is shown.
#let lettering(item) = block(breakable: false, above: 10pt, {
  let view = around(item.regions.first())
  let enlarged(label, name) = stack(spacing: 4pt, small(strong(label)), picture(name, view: view))
  let lines = (enlarged("As aired", item.aired), enlarged("Reference", item.reference))
  grid(columns: if view.at(2) > 3 * view.at(3) { 1fr } else { (1fr, 1fr) }, gutter: 8pt, ..lines)
  grid(
    columns: (1fr, 1fr), gutter: 8pt,
    picture(item.aired, regions: item.regions), small(item.caption),
  )
})

#let bar(item) = block(breakable: false, sticky: true, {
  let stretch((from, to), fill) = place(dx: 100% * from / item.length, rect(
    width: calc.max(100% * (to - from) / item.length, 0.4%), height: 100%, fill: fill,
  ))
  block(width: 100%, height: 10pt, fill: luma(220), below: 4pt, {
    stretch(item.aired, rgb("#8cc7a1"))
    for mark in item.marks { stretch(mark, tones.bad) }
  })
  small[0 s #h(1fr) Green aired, red differed, and grey was not seen. #h(1fr)
    #calc.round(item.length, digits: 1) s]
})

#let rows(item) = table(
  columns: (auto,) * (item.head.len() - 1) + (1fr,),
  inset: (x: 6pt, y: 4pt),
  stroke: (_, y) => (bottom: 0.4pt + luma(200)),
  fill: (_, y) => if y > 0 and item.marked.at(y - 1) { rgb("#fff3c4") },
  table.header(..item.head.map(small)),
  ..item.rows.flatten(),
)

#let pictures(item) = grid(
  columns: (1fr,) * item.columns, column-gutter: 4pt, row-gutter: 8pt,
  ..item.cells.map(((name, label)) => block(
    breakable: false, stack(spacing: 3pt, picture(name), small(label)),
  )),
)

#block(width: 100%, inset: 11pt, radius: 3pt, fill: tones.at(sheet.tone), text(fill: white)[
  #text(17pt, weight: "bold", sheet.verdict) \
  #text(12pt, sheet.title)
])
#grid(
  columns: (auto, 1fr), column-gutter: 14pt, row-gutter: 6pt, inset: (top: 0.5pt),
  ..sheet.facts.map(((name, value)) => (text(fill: faint, name), value)).flatten(),
)

#let kinds = (
  heading: item => heading(item.text), text: item => par(item.text),
  pair: pair, lettering: lettering, bar: bar, table: rows, grid: pictures,
)
#for item in sheet.blocks { kinds.at(item.kind)(item) }
