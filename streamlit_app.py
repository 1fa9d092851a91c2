"""The dashboard: streamlit run streamlit_app.py [-- STUDY]"""

import sys

import streamlit as st

from voirdire.dashboard.layout import draw
from voirdire.dashboard.server import app_options

app = st.App(**app_options(sys.argv[1] if sys.argv[1:] else None))

# `streamlit run` imports this module and serves `app`. AppTest executes it as a page script.
if __name__ == "__main__":
    draw(None)
