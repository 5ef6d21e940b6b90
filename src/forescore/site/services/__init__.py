"""Every write to the site's data. Pages, the workbook and the API all come through here."""
