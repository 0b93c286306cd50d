"""The manual's table of archives, made from the entries that the reader uses."""

from docutils.parsers.rst import Directive

from astro_cgo.io.archives import ARCHIVES

HEADINGS = ("Archive", "Known by", "Its own words", "Masked", "Saturated", "Also")


def listed(items):
    return ", ".join(f"``{item}``" for item in items)


def known_by(archive):
    ways = []
    if archive.cards:
        ways.append(" and ".join(f"``{key} {value}".strip() + "``" for key, value in archive.cards.items()))
    if archive.file_name:
        ways.append(f"a name that matches ``{archive.file_name}``")
    if archive.bit_names:
        ways.append(f"bits named {listed(archive.bit_names)}")
    return ", or ".join(ways)


def own_words(archive):
    roles = dict.fromkeys(archive.planes.values())
    return "; ".join(f"{role}: {listed(word for word, its in archive.planes.items() if its == role)}" for role in roles)


def masked(quality):
    if quality is None:
        return ""
    if quality.codes:
        return "all codes but 0"
    if quality.bad is not None:
        return listed(quality.bad)
    return f"all but {listed(quality.harmless + quality.saturated)}"


def remarks(archive):
    rules = (archive.linear, archive.gain, archive.nominal_pixel_area, archive.zero_point)
    sentences = [rule.__doc__.splitlines()[0] for rule in rules if rule]
    if archive.magnitude_system:
        sentences.append(f"Magnitudes are {archive.magnitude_system}.")
    sentences.append(f"Follows {archive.source}." if archive.source else "Not checked against its documents.")
    return " ".join(sentences)


class ArchiveTable(Directive):
    """Inserts the table."""

    def run(self):
        rows = [HEADINGS]
        for archive in ARCHIVES:
            saturated = listed(archive.quality.saturated) if archive.quality else ""
            rows.append(
                (
                    archive.name,
                    known_by(archive),
                    own_words(archive),
                    masked(archive.quality),
                    saturated,
                    remarks(archive),
                )
            )
        lines = [".. list-table::", "   :header-rows: 1", ""]
        for first, *others in rows:
            lines += [f"   * - {first}", *(f"     - {cell}" for cell in others)]
        self.state_machine.insert_input(lines, "the table of archives")
        return []
