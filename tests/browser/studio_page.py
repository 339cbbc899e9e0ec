"""A Studio in a notebook, as a person sees and handles it."""

from contextlib import contextmanager

from playwright.sync_api import expect


class StudioPage:
    def __init__(self, notebook, arguments="", *more_cells, **options):
        cell = f"import tileviz as tv\nstudio = tv.Studio({arguments})\nstudio"
        self.notebook = notebook(cell, *more_cells, **options)
        self.page, self.python = self.notebook.page, self.notebook.python
        self.root = self.page.locator(".tileviz-studio").first
        self.status = self.root.get_by_role("status")
        self.inspector = self.role("region", "Inspector")
        self.root.scroll_into_view_if_needed()

    def role(self, role, name):
        return self.root.get_by_role(role, name=name, exact=True)

    def button(self, name):
        return self.role("button", name)

    def field(self, label):
        return self.inspector.get_by_label(label, exact=True)

    def press(self, keys):
        self.page.keyboard.press(keys)

    def choose(self, menu, item):
        self.button(menu).click()
        self.role("menuitem", item).click()

    def enter(self, label, text):
        self.field(label).fill(text)
        self.field(label).press("Enter")

    def drag(self, node, across, down):
        self.button(node).hover()
        x, y = middle(self.button(node))
        self.page.mouse.down()
        self.page.mouse.move(x + across, y + down, steps=10)
        self.page.mouse.up()

    def pull(self, source, target):
        """Starts a connection, and holds it over the target."""
        self.button(source).locator(".source").hover()
        self.page.mouse.down()
        x, y = middle(self.button(target))
        self.page.mouse.move(x, y, steps=3)

    def connect(self, source, target, fifo):
        self.pull(source, target)
        self.page.mouse.up()
        expect(self.button(f"fifo {fifo}")).to_be_visible()

    def tab(self, name):
        self.role("tab", name).click()
        return self.role("tabpanel", name)

    def download(self, menu, item):
        with self.page.expect_download() as download:
            self.choose(menu, item)
        file = self.notebook.folder / download.value.suggested_filename
        download.value.save_as(file)
        return file

    @contextmanager
    def picking(self, file):
        """For the gesture that opens the browser's file dialog."""
        with self.page.expect_file_chooser() as chooser:
            yield
        chooser.value.set_files(file)

    def expect_run(self):
        expect(self.status).to_contain_text("cycles")

    def until(self, expression, value):
        """Messages to the widget and to the kernel's shell need not keep their order."""
        for _ in range(600):
            if (found := self.python(expression)) == value:
                return
            self.page.wait_for_timeout(50)
        assert found == value


def middle(locator):
    box = locator.bounding_box()
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2
